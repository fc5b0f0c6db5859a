import asyncio
from threading import Event, Semaphore

import pytest

from notifications.live import threads
from tests.support.waiting import TIMEOUT, wait_until


@pytest.mark.django_db
def test_renders_that_hang_leave_threads_for_logins_and_make_nothing_wait():
    started, release = Semaphore(0), Event()

    def hang():
        started.release()
        release.wait()

    async def scenario():
        for _ in range(threads.RENDERERS):
            rendering = asyncio.create_task(threads.render(hang))
            assert await asyncio.to_thread(started.acquire, timeout=TIMEOUT)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(rendering, 0)
        with pytest.raises(TimeoutError):
            await threads.render(str, "never run")
        assert await threads.authenticate(str, "signed in") == "signed in"

    try:
        asyncio.run(scenario())
    finally:
        release.set()
    wait_until(lambda: not threads._rendering)
    assert asyncio.run(threads.render(str, "shown")) == "shown"

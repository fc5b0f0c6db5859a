import asyncio
from threading import Event

import pytest

from notifications.live import threads
from tests.support.waiting import wait_until


@pytest.mark.django_db
def test_renders_that_hang_leave_threads_for_logins_and_make_nothing_wait():
    release = Event()

    async def scenario():
        for _ in range(threads.RENDERERS):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(threads.render(release.wait), 0.2)
        with pytest.raises(TimeoutError):
            await threads.render(str, "never run")
        assert await threads.authenticate(str, "signed in") == "signed in"

    try:
        asyncio.run(scenario())
    finally:
        release.set()
    wait_until(lambda: not threads._rendering)
    assert asyncio.run(threads.render(str, "shown")) == "shown"

from threading import Event

import pytest

from notifications import store
from notifications.delivery.push import Push
from tests.support.factories import UserFactory
from tests.support.types.delivery import Pushed
from tests.support.waiting import wait_until


@pytest.mark.django_db
def test_render_that_hangs_holds_up_no_other_push_of_its_batch(service, subscribe, monkeypatch):
    release, browsers = Event(), {}

    def render(self, notification):
        words = notification.payload["words"]
        if words == "stuck":
            release.wait(30)
        return words

    monkeypatch.setattr(Pushed, "render", render)
    for words in ("before", "stuck", "after"):
        user = UserFactory()
        browsers[words] = subscribe(user)
        Pushed.send(user, payload={"words": words})
    [lane] = store.outbox.due_lanes()
    push = Push(lane.removeprefix(store.outbox.PUSH_LANE))
    try:
        push.start(store.leasing.lease(lane, 10, push.lines), in_threads=True)
        wait_until(lambda: len(service.accepted) == 2)
        assert [browser.titles for browser in browsers.values()] == [["before"], [], ["after"]]
        release.set()
        wait_until(lambda: browsers["stuck"].titles == ["stuck"])
    finally:
        release.set()
        push.close()

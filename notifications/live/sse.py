"""The unread count as Server-Sent Events."""

from rest_framework.exceptions import APIException

from notifications.asgi import Application, Message, Receive
from notifications.live import bell, bodies, views
from notifications.live.streams import Reason, Stream

HEARTBEAT_SECONDS: float = 15
HEADERS = [(name.encode(), value.encode()) for name, value in views.HEADERS.items()]


class EventStream(Stream):
    def __init__(self, django: Application) -> None:
        self.django = django

    def open(self) -> None:
        headers = [*HEADERS, (views.INBOX_HEADER.encode(), bell.inbox_tag(self.login.user).encode())]
        start = {"type": "http.response.start", "status": 200, "headers": headers}
        self.write(start, self.message(views.retry()))

    def show_badge(self, count: int, version: int) -> None:
        self.advance(count, version, [views.event(count, version)])

    def keep_alive(self, quiet_seconds: float) -> None:
        if quiet_seconds >= HEARTBEAT_SECONDS:
            self.write(self.message(":\n\n"))

    def message(self, text: str) -> Message:
        return {"type": "http.response.body", "body": text.encode(), "more_body": True}

    def last_message(self, reason: Reason) -> Message:
        return {"type": "http.response.body"}

    async def refuse(self, reason: Reason) -> None:
        refusal = APIException(reason.text, "too_many_streams" if reason is self.TOO_MANY else "unavailable")
        await bodies.refuse(self.base_send, reason.status, refusal, [(b"Retry-After", b"5")])

    async def refuse_stranger(self, receive: Receive) -> None:
        # The view words the refusal. It may also know the user after all, through the host's middleware.
        await self.django(self.scope, bodies.replay([{"type": "http.request"}], receive), self.base_send)

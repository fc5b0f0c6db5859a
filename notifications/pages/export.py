"""A user's data, as a download."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse

from notifications import Inbox, store
from notifications.pages.access import signed_in


@signed_in()
def export(request: HttpRequest, inbox: Inbox) -> StreamingHttpResponse:
    chunks = store.export.chunks(inbox.user)
    # Django reads an iterator of the wrong kind to its end before it sends any of it.
    return StreamingHttpResponse(
        one_by_one(chunks) if isinstance(request, ASGIRequest) else chunks,
        content_type="application/json",
        headers={"Content-Disposition": 'attachment; filename="notifications.json"'},
    )


async def one_by_one(chunks: Iterator[str]) -> AsyncIterator[str]:
    take = sync_to_async(lambda: next(chunks, None))
    while (chunk := await take()) is not None:
        yield chunk

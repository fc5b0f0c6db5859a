"""Work that outlasts a request: jobs, how workers hold and share work, and the runners that start them."""

from notifications.work.queue import Runner

__all__ = ["Runner"]

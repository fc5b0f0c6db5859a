"""Work that outlasts a request: jobs, the lanes that workers share, and the runners that start them."""

from notifications.work.queue import Runner

__all__ = ["Runner"]

import os

from django.core.asgi import get_asgi_application

from notifications.asgi import with_live_updates

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
os.environ["BELFRY_PROCESS"] = "web"  # The settings give web processes a connection pool.

application = with_live_updates(get_asgi_application())

from config.body_limit import limit_bodies  # noqa: E402 (it needs Django's apps)

limit_bodies()

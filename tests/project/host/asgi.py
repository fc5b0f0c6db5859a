from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application

from notifications.asgi import with_live_updates

application = with_live_updates(ASGIStaticFilesHandler(get_asgi_application()))

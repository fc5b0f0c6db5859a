import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
os.environ["BELFRY_PROCESS"] = "web"  # The settings give web processes a connection pool.

application = get_wsgi_application()

import logging
from contextlib import suppress

from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core import mail
from django.core.exceptions import ImproperlyConfigured
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class NotificationsConfig(AppConfig):
    name = "notifications"
    verbose_name = _("Notifications")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # These need the models, and connect receivers or register job handlers as they are imported.
        from notifications import checks
        from notifications.delivery import devices, guests, logins, outbox
        from notifications.delivery.channels import email
        from notifications.inbound import notices, webhooks
        from notifications.inbox import answering, erasing, marking, refreshing, retention, sending
        from notifications.legacy import signal
        from notifications.live import feed
        from notifications.management import fixtures
        from notifications.monitoring import statistics
        from notifications.public import announcement
        from notifications.types import logs, registry, tenants
        from notifications.work import queue

        logging.getLogger("notifications").addFilter(logs.redact_record)
        erasing.follow(get_user_model())
        for declared in registry.declared.values():
            erasing.follow(declared.subject_model)
        logins.connect()
        notices.declare()
        webhooks.listen()
        fixtures.guard()
        autodiscover_modules("notifications")
        # A system check explains a wrong TENANTS.
        with suppress(ImportError, ImproperlyConfigured, TypeError):
            erasing.follow(tenants.configured().model)
        connection_created.connect(prepare_for_tests)
        post_migrate.connect(queue.schedule_sweep, sender=self)


def prepare_for_tests(**kwargs: object) -> None:
    """Have sends show at once in a host's TestCase, also where its tests never import `notifications.testing`."""
    # A test runner sets up both. That `django.test` is imported says nothing, since many packages import it.
    if hasattr(mail, "outbox") and "testserver" in settings.ALLOWED_HOSTS:
        from notifications import testing

        testing.install()

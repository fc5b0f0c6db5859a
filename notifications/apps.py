from django.apps import AppConfig
from django.contrib.auth import get_user_model
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class NotificationsConfig(AppConfig):
    name = "notifications"
    verbose_name = _("Notifications")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from notifications import announcement, checks, deletions, message, types  # noqa: F401
        from notifications.delivery import device_logins  # noqa: F401
        from notifications.live import news  # noqa: F401

        deletions.watch_users(get_user_model())
        for kind in types.declared().values():
            deletions.watch_subjects(kind)
        autodiscover_modules("notifications")
        post_migrate.connect(schedule_sweep, sender=self)


def schedule_sweep(**kwargs: object) -> None:
    from notifications import store

    store.background.queue.schedule_sweep()

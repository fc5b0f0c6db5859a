from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_delete, post_save, pre_save


class SocialConfig(AppConfig):
    name = "social"

    def ready(self) -> None:
        from social import comments, follows

        # Model signals, so that admin and scripts behave as the pages do.
        post_delete.connect(follows.announce_deletion, sender="social.Follow")
        post_delete.connect(comments.announce_deletion, sender="social.Comment")
        pre_save.connect(follows.note_stored_account, sender=settings.AUTH_USER_MODEL)
        post_save.connect(follows.apply_account_change, sender=settings.AUTH_USER_MODEL)

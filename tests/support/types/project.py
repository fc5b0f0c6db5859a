from django.contrib.auth import get_user_model

from notifications import NotificationType


class Deployed(NotificationType):
    name = "project_deployed"
    text = "The site is deployed"

    def audience(self, event):
        return get_user_model().objects.all()

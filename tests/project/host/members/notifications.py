from members.models import Member
from notifications import NotificationType


class Greeted(NotificationType):
    name = "greeted"
    text = "{actor} says hello"

    def audience(self, event):
        return Member.objects.all()

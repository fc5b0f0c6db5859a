"""Each notification's text is its mark, by which the checker knows it wherever it turns up."""

import os
import time
from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet

from chaos.host.models import Act, Comment, Leaver, Team, Thing
from notifications import ON, Action, Address, Item, NotificationType, Refused, Tenants
from notifications.delivery import Twilio, Webhook
from notifications.types.base import Published


class Teams(Tenants):
    model = Team

    def members(self, tenant: Team) -> QuerySet[User]:
        left = Leaver.objects.filter(team=tenant.pk).values("user_id")
        return User.objects.filter(pk__range=(tenant.first, tenant.last)).exclude(pk__in=left)


class Hooks(Webhook):
    private_hosts = [os.environ["CHAOS_WEBHOOK_HOST"]]

    def secrets(self, address: str) -> list[str]:
        return [os.environ["CHAOS_WEBHOOK_SECRET"]]


class Texts(Twilio):
    url, account_sid, auth_token, sender = os.environ["CHAOS_TWILIO"].split()


class Marked(NotificationType):
    abstract = True
    text = "{mark}"
    channels = {"inbox": ON}
    email_after = timedelta()

    def audience(self, event: Published) -> QuerySet[User]:
        return User.objects.filter(pk__range=event.payload["span"])


class Plain(Marked):
    name = "plain"
    subject_model = Thing


class Bundled(Marked):
    name = "bundled"
    bundle_text = "{actor} and {others} others"


class Alert(Marked):
    name = "alert"
    channels = {"inbox": ON, "push": ON, "email": ON}


class Outside(NotificationType):
    """For bare addresses alone."""

    name = "outside"
    text = "{mark}"
    channels = {"email": ON, "webhook": ON, "sms": ON}

    def addresses(self, event: Published) -> list[Address]:
        return [Address(*pair) for pair in event.payload["addresses"]]


class Question(Marked):
    name = "question"
    actions = [Action("yes", "Yes"), Action("no", "No"), Action("fail", "Fail")]

    def act(self, action: str, user: User, notification: Item) -> None:
        Act.objects.create(story=notification.payload["story"], user_id=user.pk, action=action)
        time.sleep(0.02)  # So that the other answers get as far.
        if action == "fail":
            raise Refused("This answer always fails.")


class FirstQuestion(Question):
    name = "first_question"
    first_answer_settles = True


class Watched(Marked):
    name = "watched"

    def watched(self, event: Published) -> list[Thing]:
        return [Thing(name=name) for name in event.payload["things"]]


class Discussion(Marked):
    name = "discussion"

    def reply(self, text: str, user: User, notification: Item) -> None:
        Comment.objects.create(text=text)
        time.sleep(0.02)  # So that the other deliveries, and the retraction, get as far.
        if text.startswith("Refuse"):
            raise Refused("This reply is always refused.")


class First(Marked):
    name, priority_group, priority = "rank1", "ranks", 1


class Second(Marked):
    name, priority_group, priority = "rank2", "ranks", 2


class Third(Marked):
    name, priority_group, priority = "rank3", "ranks", 3

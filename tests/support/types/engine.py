"""Types for the tests of the store."""

from datetime import timedelta

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group

from notifications import ALWAYS, OFF, ON, NotificationType


class Base(NotificationType):
    abstract = True
    text = "{actor} says hello"
    channels = {"inbox": ON}

    def audience(self, event):
        return get_user_model().objects.all()


class Hello(Base):
    name = "hello"


class Nag(Base):
    name = "nag"
    resurface = True


class Started(Base):
    name = "started"
    priority_group = "race"
    priority = 4


class Lapped(Base):
    name = "lapped"
    priority_group = "race"
    priority = 4


class Leading(Base):
    name = "leading"
    priority_group = "race"
    priority = 2
    resurface = True


class Finished(Base):
    name = "finished"
    priority_group = "race"
    priority = 1


class Cheered(Base):
    name = "cheered"
    text = "{actor} cheered"
    bundle_text = "{actor} and {others} more cheered"


class Founded(Base):
    name = "founded"
    text = "{actor} founded {subject}"
    subject_model = Group


class Scored(Base):
    name = "scored"
    text = "You scored {points:.1f}"


class Optional(Base):
    name = "optional"
    channels = {"inbox": ON, "push": OFF}


class Required(Base):
    name = "required"
    channels = {"inbox": ALWAYS}


class Alarm(Base):
    name = "alarm"
    throttle = timedelta(minutes=5)

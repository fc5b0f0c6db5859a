"""Types for the tests of push and email."""

from datetime import timedelta

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.utils.translation import gettext_lazy

from notifications import ALWAYS, OFF, ON, NotificationType


class Base(NotificationType):
    abstract = True
    text = "{words}"

    def audience(self, event):
        return get_user_model().objects.all()


class Pushed(Base):
    name = "pushed"


class Mailed(Base):
    name = "mailed"
    channels = {"inbox": ON, "email": ON}


class Everywhere(Base):
    name = "everywhere"
    channels = {"inbox": ON, "push": ON, "email": ON}


class OptIn(Base):
    name = "opt_in"
    channels = {"inbox": ON, "push": OFF, "email": OFF}


class Siren(Everywhere):
    name = "siren"
    urgent = True


class Receipt(Base):
    name = "receipt"
    channels = {"inbox": ON, "email": ALWAYS}


class Reminded(Everywhere):
    name = "reminded"
    resurface = True


class Applauded(Everywhere):
    name = "applauded"
    text = "{actor} applauded {subject}"
    bundle_text = "{actor} and {others} others applauded {subject}"
    subject_model = Group


class Translated(Everywhere):
    name = "translated"
    text = gettext_lazy("Monday")  # Django's own catalogues have it.
    email_after = timedelta()

"""Types for the tests of push and email."""

import os
import signal
from datetime import timedelta
from pathlib import Path
from threading import Event

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.utils.translation import gettext_lazy

from notifications import ALWAYS, OFF, ON, NotificationType
from notifications.delivery import Channel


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


class Paged(Base):
    """Offers whichever channels the process has been given."""

    name = "paged"
    channels = {"inbox": ON} | dict.fromkeys(settings.NOTIFICATIONS.get("DELIVERY_CHANNELS", ()), ON)


class Logbook(Channel):
    """Writes each user's name to the file that the payload names."""

    def deliver(self, user, notifications):
        with Path(notifications[0].payload["words"]).open("a") as book:
            print(f"{type(self).__name__} {user.username}", file=book)


class Sleeper(Logbook):
    """Never comes back from Ana."""

    def deliver(self, user, notifications):
        if user.username == "ana":
            Event().wait()
        super().deliver(user, notifications)


class Killer(Logbook):
    """Ana kills its process, before the outcome of her batch is recorded."""

    def deliver(self, user, notifications):
        if user.username == "ana":
            os.kill(os.getpid(), signal.SIGKILL)
        super().deliver(user, notifications)

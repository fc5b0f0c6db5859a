"""Types for the tests of live updates."""

import time

from django.urls import reverse
from django.utils.translation import get_language

from notifications import Links
from tests.support.types.engine import Base


class Localised(Base):
    name = "live_localised"

    def render(self, notification):
        return f"in {get_language()}"

    def links(self, notification):
        return Links(web=reverse("notifications:inbox"))


class Sluggish(Base):
    name = "live_sluggish"

    def render(self, notification):
        time.sleep(3)
        return "at last"


class Meddling(Base):
    name = "live_meddling"

    def render(self, notification):
        notification.payload["seen"] = {"a set is not JSON"}
        return "meddled"

"""Types for the tests of the pages."""

from notifications import ALWAYS, OFF, ON, Links, NotificationType


class Letter(NotificationType):
    name = "letter"
    label = "Letters"
    text = "{actor} wrote to you"
    action_label = "Read letter"
    channels = {"inbox": ON, "push": ON, "email": OFF}

    def links(self, notification):
        return Links(notification.payload.get("url"))


class Applause(Letter):
    name = "applause"
    text = "{actor} applauded"
    bundle_text = "{actor} and {others} more applauded"


class Forecast(NotificationType):
    name = "forecast"
    label = "Forecasts"
    text = "Rain is coming"
    channels = {"inbox": ALWAYS, "push": OFF}

    def topics(self, user):
        return ["North <coast>", "South"] if user.get_full_name().startswith("Ana") else []

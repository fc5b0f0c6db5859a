"""Types for the tests of the pages."""

from notifications import ALWAYS, OFF, ON, Action, Links, NotificationType, Refused
from tests.support.types.conversations import Discussed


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


class Chatter(Discussed):
    name = "chatter"
    bundle_text = "{actor} and {others} more commented on {subject}"


class Forecast(NotificationType):
    name = "forecast"
    label = "Forecasts"
    category = "Weather"
    text = "Rain is coming"
    channels = {"inbox": ALWAYS, "push": OFF}

    def topics(self, user):
        return ["North <coast>", "South", ("w-1", "West")] if user.get_full_name().startswith("Ana") else []


class Proposal(Letter):
    """Its answers are kept in the user's last name, where a test in another process can see them."""

    name = "proposal"
    label = "Proposals"
    text = "{actor} proposes a walk"
    body = "Meet at {place}"
    actions = [Action("accept", "Accept", done="You accepted", primary=True), Action("decline", "Decline")]

    def image(self, obj):
        return "/static/icon-192.png"

    def act(self, action, user, notification):
        if notification.payload["place"] == "the <moon>":
            raise Refused("Nobody can walk on the <moon>.")
        user.last_name += f"[{action}]"
        user.save(update_fields=["last_name"])

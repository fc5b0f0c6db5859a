"""Types for the tests of the admin."""

from notifications import ON, NotificationType


class Invoiced(NotificationType):
    name = "invoiced"
    text = "{actor} billed you {amount:.2f}"
    channels = {"inbox": ON, "push": ON, "email": ON}


class Unlistable(NotificationType):
    name = "unlistable"
    text = "Never arrives"

    def audience(self, event):
        raise RuntimeError("No <b>audience</b>\x1b[2J")

"""The modules that the public names call, each imported when it is first used.

They import models, and a host may import the public names before Django has loaded its apps.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from django.utils.functional import SimpleLazyObject


def on_first_use(name: str) -> Any:
    return SimpleLazyObject(lambda: import_module(f"notifications.{name}"))


if TYPE_CHECKING:
    from notifications.db import host
    from notifications.delivery import addresses, explaining, guests, previews
    from notifications.delivery.channels import base as channels
    from notifications.inbox import (
        answering,
        counts,
        erasing,
        listing,
        marking,
        reading,
        refreshing,
        replying,
        retracting,
        sending,
        wordings,
    )
    from notifications.preferences import choices, mutes, settings, watches
else:
    host = on_first_use("db.host")
    addresses = on_first_use("delivery.addresses")
    guests = on_first_use("delivery.guests")
    previews = on_first_use("delivery.previews")
    wordings = on_first_use("inbox.wordings")
    explaining = on_first_use("delivery.explaining")
    channels = on_first_use("delivery.channels.base")
    answering = on_first_use("inbox.answering")
    erasing = on_first_use("inbox.erasing")
    counts = on_first_use("inbox.counts")
    listing = on_first_use("inbox.listing")
    marking = on_first_use("inbox.marking")
    reading = on_first_use("inbox.reading")
    refreshing = on_first_use("inbox.refreshing")
    replying = on_first_use("inbox.replying")
    retracting = on_first_use("inbox.retracting")
    sending = on_first_use("inbox.sending")
    choices = on_first_use("preferences.choices")
    mutes = on_first_use("preferences.mutes")
    settings = on_first_use("preferences.settings")
    watches = on_first_use("preferences.watches")

"""The NOTIFICATIONS setting."""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, register
from django.db.models import Model
from django.utils.module_loading import import_string

from notifications import conf
from notifications.delivery import Channel
from notifications.delivery.channels.base import channel_paths, make_channel
from notifications.types import tenants

HOST = r"([\w*.-]+|\[[0-9a-fA-F:]+\])(:(\d{1,5}|\*))?"


def matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def is_channel_table(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        matches(rf"[\w.:-]{{1,{conf.MAX_NAME_LENGTH}}}", name) and name != "inbox" and isinstance(path, str)
        for name, path in value.items()
    )


# For each key: whether a value will do, and what to write instead.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "SITE_URL": (
        lambda value: not value or matches(rf"https?://{HOST}(/[^\s?#]*)?", value),
        'Use the address of the site with its scheme, as in "https://example.com".',
    ),
    "RETENTION_DAYS": (
        lambda value: type(value) is int and 1 <= value <= 36_500,
        "Use a whole number of days from 1 to 36500, as an int.",
    ),
    "CHUNK_SIZE": (
        lambda value: type(value) is int and 1 <= value <= 20_000,
        "Use a whole number of rows from 1 to 20000, as an int.",
    ),
    "PUSH_HOSTS": (
        lambda value: isinstance(value, list | tuple | set) and all(matches(HOST, host) for host in value),
        'Use a list of "host" or "host:port" patterns with no scheme or path, as in ["*.push.apple.com"].',
    ),
    "DELIVERY_CHANNELS": (
        is_channel_table,
        'Use a dict of dotted paths, as in {"sms": "myapp.channels.Sms"}, with names other than "inbox".',
    ),
}


@register("notifications")
def check_setting(**kwargs: Any) -> list[CheckMessage]:
    given = getattr(settings, "NOTIFICATIONS", {})
    if not isinstance(given, Mapping):
        hint = 'Write NOTIFICATIONS = {"SITE_URL": "https://example.com"}, or leave it out.'
        return [Error("NOTIFICATIONS is not a dict.", hint, id="notifications.E001")]
    return [*wrong_keys(given), *unusable_channels(), *wrong_channels(), *wrong_tenants()]


def wrong_keys(given: Mapping[Any, Any]) -> Iterator[CheckMessage]:
    for key, value in given.items():
        if key not in conf.DEFAULTS:
            close = get_close_matches(str(key).upper(), conf.DEFAULTS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(conf.DEFAULTS)}."
            yield Error(f"NOTIFICATIONS has the unknown key {key!r}.", hint, id="notifications.E002")
        elif key in RULES and not RULES[key][0](value):
            yield Error(
                f"NOTIFICATIONS[{key!r}] is not valid: {value!r}.", RULES[key][1], id="notifications.E003"
            )


def unusable_channels() -> Iterator[CheckMessage]:
    """Run each channel's own check. One that cannot be loaded is left to `wrong_channels`."""
    for name, path in channel_paths().items():
        if channel_fault(path) is None:
            yield from make_channel(name).check()


def wrong_channels() -> Iterator[CheckMessage]:
    channels = conf.setting("DELIVERY_CHANNELS")
    for name, path in channels.items() if is_channel_table(channels) else ():
        if fault := channel_fault(path):
            yield Error(
                f"The channel {name!r} cannot be used: {fault}",
                "Give the dotted path of a subclass of notifications.delivery.Channel that defines deliver().",
                id="notifications.E006",
            )


def channel_fault(path: str) -> str | None:
    try:
        channel = import_string(path)
    except Exception as error:
        return f"importing {path} raised {error!r}."
    if not (isinstance(channel, type) and issubclass(channel, Channel)):
        return f"{path} is not a Channel."
    return None


def wrong_tenants() -> Iterator[CheckMessage]:
    if fault := tenants_fault():
        yield Error(
            f'NOTIFICATIONS["TENANTS"] cannot be used: {fault}',
            "Give the dotted path of a subclass of notifications.Tenants, whose `model` is a model class or None.",
            id="notifications.E007",
        )


def tenants_fault() -> str | None:
    try:
        configured = tenants.configured()
    except Exception as error:
        return f"loading it raised {error!r}."
    model: object = configured.model
    if model is not None and not (isinstance(model, type) and issubclass(model, Model)):
        return f"its model is {model!r}."
    # Each part is optional, so a misspelled `members` or `current` would silently confine nothing.
    known, own = {name for name in vars(tenants.Tenants) if name[0] != "_"}, vars(type(configured)).keys()
    for name in own - known:
        for meant in get_close_matches(name, known - own, cutoff=0.9):
            return f"it defines {name}, which nothing reads. Did you mean {meant}?"
    return None

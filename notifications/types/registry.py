"""The declared types. A mistake in a declaration is refused here, which is at start-up."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from difflib import get_close_matches
from inspect import iscoroutinefunction
from string import Formatter

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Model
from django.utils.functional import Promise

from notifications import conf
from notifications.types.base import Action, BaseType, Default

NAME = re.compile(rf"[A-Za-z0-9_.:-]{{1,{conf.MAX_NAME_LENGTH}}}")
ACTION_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{conf.MAX_NAME_LENGTH}}}")
# These differ from an attribute of BaseType by one letter, but are unlikely to be typing mistakes.
OWN_NAMES = {"action", "images", "replay"}

declared: dict[str, type[BaseType]] = {}  # every type, by name


def is_built_in(notification_type: type[BaseType]) -> bool:
    return bool(vars(notification_type).get("built_in"))


def register(new: type[BaseType]) -> None:
    for mistake in mistakes(new):
        raise ImproperlyConfigured(f"{new.__module__}.{new.__qualname__} {mistake}")
    if "label" not in vars(new):
        new.label = new.name.replace("_", " ").capitalize()
    # A host's type may take a built-in one's name. Unless it is a subclass, the built-in one gets a prefix.
    if old := declared.get(new.name):
        ours, new = (new, old) if is_built_in(new) else (old, new)
        if not issubclass(new, ours):
            ours.name = f"notifications.{ours.name}"
            declared[ours.name] = ours
    declared[new.name] = new


def mistakes(candidate: type[BaseType]) -> Iterator[str]:
    """Describe what is wrong with a declaration. Only the first is used, so each check may rely on those before."""
    known = [name for name in vars(BaseType) if not name.startswith("_")]
    for name in vars(candidate).keys() - known:
        # Only a near miss is refused, since a type may have attributes of its own.
        for meant in get_close_matches(name, set(known) - vars(candidate).keys(), cutoff=0.9):
            if abs(len(name) - len(meant)) <= 1 and name not in OWN_NAMES:
                yield f"sets {name}, which nothing reads. Did you mean {meant}?"

    if not candidate.name:
        yield 'has no name. Give it one, as in name = "comment_added", or say abstract = True.'
    if not isinstance(candidate.name, str) or not NAME.fullmatch(candidate.name):
        yield f"has the name {candidate.name!r}. Use up to {conf.MAX_NAME_LENGTH} letters, digits and _ . : -"
    if (other := declared.get(candidate.name)) and is_built_in(other) == is_built_in(candidate):
        yield f"has the name {candidate.name!r}, which {other.__module__}.{other.__qualname__} already uses."

    # A lazy text is left alone: it cannot be translated before the apps are loaded.
    if not isinstance(candidate.text, Promise) and not candidate.text and candidate.fills_in_text():
        yield 'has no text. Give it one, as in text = "{actor} commented on {subject}", or define render().'
    yield from mistakes_in_actions(candidate.actions)
    for field, text in candidate.format_strings().items():
        if not isinstance(text, Promise):
            try:
                list(Formatter().parse(text))
            except (TypeError, ValueError) as error:
                yield f"has a {field} that is not a format string: {error}."

    for name, parameters in (("watched", "event"), ("reply", "text, user, notification")):
        # Nothing would await a coroutine, so a reply would count as taken and be lost.
        if not callable(method := getattr(candidate, name)) or iscoroutinefunction(method):
            yield f"needs {name} to be a method that is not async, as in def {name}(self, {parameters})."

    if not isinstance(candidate.channels, Mapping) or not candidate.channels:
        yield 'needs channels to be a dict, as in {"inbox": ON, "push": OFF}.'
    for channel, default in candidate.channels.items():
        if channel not in conf.channel_names():
            yield f"offers the unknown channel {channel!r}. Known: {', '.join(conf.channel_names())}."
        if not isinstance(default, Default):
            yield f"sets the channel {channel!r} to {default!r}. Use ON, OFF or ALWAYS from notifications."

    model = candidate.subject_model
    if model is not None and not (isinstance(model, type) and issubclass(model, Model)):
        yield f"has subject_model = {model!r}. Use the model class itself."
    if bool(candidate.priority_group) != isinstance(candidate.priority, int):
        yield "needs both a priority_group and an integer priority, or neither."
    if not isinstance(candidate.payload_version, int) or candidate.payload_version < 1:
        yield "needs payload_version to be an integer, 1 or more."
    throttle = candidate.throttle
    if throttle is not None and not (isinstance(throttle, timedelta) and throttle > timedelta()):
        yield "needs throttle to be a positive timedelta."
    for channel in {"email", *candidate.channels}:
        delay = getattr(candidate, f"{channel}_after", timedelta())
        if not isinstance(delay, timedelta) or delay < timedelta():
            yield f"needs {channel}_after to be a timedelta, zero or more."


def mistakes_in_actions(actions: object) -> Iterator[str]:
    if not isinstance(actions, list | tuple) or not all(isinstance(one, Action) for one in actions):
        yield 'needs actions to be a list, as in [Action("approve", "Approve")].'
        return
    names = [action.name for action in actions]
    for name in names:
        if not isinstance(name, str) or not ACTION_NAME.fullmatch(name):
            yield f"has an action named {name!r}. Use up to {conf.MAX_NAME_LENGTH} letters, digits, _ and -"
        if names.count(name) > 1:
            yield f"has two actions named {name!r}."

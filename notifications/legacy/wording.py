"""Words the rows of django-notifications as `message` events, just as `notify.send` words a new one."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import router

from notifications.legacy.old_table import Content
from notifications.legacy.signal import Message, payload_of
from notifications.types.arguments import snapshot, storable

logger = logging.getLogger("notifications")

REMEMBERED = 50_000
Reference = tuple[Any, Any]  # a content type's id and an object's id


def number(text: str) -> float | str:
    """NaN and infinities are kept as text, since JSON has neither."""
    return value if math.isfinite(value := float(text)) else text


decode = json.JSONDecoder(parse_constant=number, parse_float=number).decode
encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Thing(NamedTuple):
    model: str | None = None
    id: str | None = None
    name: str | None = None
    url: str | None = None
    is_user: bool = False


NOTHING, SOMEONE = Thing(), Thing(name="")


class OldMessages:
    """Remembers a bounded number of actors and targets, since the same ones come up again and again."""

    def __init__(self) -> None:
        self.things: dict[Reference, Thing | None] = {}

    def describe(self, contents: Sequence[Content]) -> list[dict[str, Any]]:
        if len(self.things) > REMEMBERED:
            self.things.clear()
        self.load({one for content in contents for one in references(content)} - self.things.keys())
        return [self.columns(content) for content in contents]

    def columns(self, content: Content) -> dict[str, Any]:
        actor, action_object, target = (self.things[one] for one in references(content))
        own: dict[str, Any] = {
            "verb": content.verb,
            "description": content.description,
            "level": content.level,
        }
        if not content.public:
            own["public"] = False
        if action_object:
            own["action_object"] = action_object.name
        if target:
            own["target"] = target.name
        actor = actor or SOMEONE
        things = filter(None, (action_object, target))
        subject = min(things, key=lambda thing: not thing.is_user, default=NOTHING)
        return {
            "type": Message.name,
            "actor_model": actor.model,
            "actor_id": actor.id,
            "actor_name": actor.name,
            "actor_url": actor.url,
            "subject_model": subject.model,
            "subject_id": subject.id,
            "subject_name": subject.name,
            "subject_url": subject.url,
            "payload": storable(encode(payload_of(own, parsed(content.data)))),
            "payload_version": Message.payload_version,
        }

    def load(self, wanted: Iterable[Reference]) -> None:
        """What is gone, be it the object or its whole model, stays None."""
        by_type = defaultdict(list)
        for type_id, object_id in wanted:
            self.things[type_id, object_id] = None
            if type_id is not None:
                by_type[type_id].append(object_id)
        for content_type in ContentType.objects.filter(pk__in=by_type):
            if model := content_type.model_class():
                keys = {}
                for object_id in by_type[content_type.pk]:
                    # Through the field, which reads a UUID with or without its dashes.
                    with suppress(ValidationError, ValueError):
                        keys[object_id] = model._meta.pk.to_python(object_id)
                found = model._base_manager.using(router.db_for_write(model)).in_bulk(keys.values())
                for object_id, key in keys.items():
                    if key in found:
                        self.things[content_type.pk, object_id] = thing_of(found[key])


def references(content: Content) -> tuple[Reference, Reference, Reference]:
    return (
        (content.actor_content_type_id, content.actor_object_id),
        (content.action_object_content_type_id, content.action_object_object_id),
        (content.target_content_type_id, content.target_object_id),
    )


def thing_of(instance: Any) -> Thing | None:
    try:
        columns = snapshot(Message, "subject", instance)
    except Exception:
        logger.exception("%s %s has no name or URL, and is taken as gone.", instance._meta.label, instance.pk)
        return None
    return Thing._make([*columns.values(), isinstance(instance, get_user_model())])


def parsed(data: str | None) -> object:
    try:
        return decode(data) if data else None
    except (ValueError, RecursionError):
        return data

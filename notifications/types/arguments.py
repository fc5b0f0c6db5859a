"""Checks what callers pass, and turns the arguments of a send into an event that is ready to store.

Each check returns the clean value or raises InvalidInput.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, TypedDict
from uuid import UUID

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types import ids, tenants, text
from notifications.types.base import Actor
from notifications.types.errors import InvalidInput
from notifications.types.items import Party
from notifications.types.text import fill

if TYPE_CHECKING:
    from collections.abc import Mapping

    from notifications.types.base import BaseType


# NUL and lone surrogates, which cannot be stored in a PostgreSQL text column.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# Browsers read a backslash as a slash and skip control characters, so either can hide a host or a scheme.
REST = r"[^\\\x00-\x1f\x7f]*"
WEB = re.compile(rf"(https?://[^/\\\s]|/(?!/)){REST}", re.IGNORECASE)

TOO_LARGE = f"The payload is larger than the limit of {conf.MAX_PAYLOAD_BYTES // 1024} KiB."

to_json = DjangoJSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


sorted_json = json.JSONEncoder(sort_keys=True).encode


def storable(text: str) -> str:
    """Replace what cannot be stored, in text that cannot be refused, such as a name."""
    return UNSTORABLE.sub("\ufffd", text)


def name(value: object) -> str:
    """Cut the name of an actor, a subject or a tenant to what is copied."""
    text = str(value or "")
    return storable(text if len(text) <= conf.MAX_COPIED_NAME else text[: conf.MAX_COPIED_NAME - 1] + "…")


def label(field: str, value: object) -> str:
    """Check a key or a topic. None becomes the empty string."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InvalidInput(field, _("{field} must be text.").format(field=field))
    text = str(value)
    if len(text) > conf.MAX_KEY_LENGTH:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise InvalidInput(field, message.format(field=field, limit=conf.MAX_KEY_LENGTH))
    if UNSTORABLE.search(text):
        raise InvalidInput(field, _("{field} holds a NUL or a lone surrogate.").format(field=field))
    return text


def party(field: str, value: object) -> tuple[str, str]:
    """Read a model's label and a key from an item's actor or subject, or from "app.model:id".

    A bare id has no label.
    """
    text = value.ref if isinstance(value, Party) else value
    text = (text if isinstance(text, str) else label(field, text)).strip()
    malformed = InvalidInput(field, _("{field} must be written as app.model:id.").format(field=field))
    if not text or len(text) > 2 * conf.MAX_KEY_LENGTH or UNSTORABLE.search(text):
        raise malformed
    model, colon, key = text.partition(":")
    if not colon or not re.fullmatch(r"\w+\.\w+(@[\w-]+)?", model):
        return "", text
    try:
        return ids.label_of(*ids.model_of(model.lower())), key
    except LookupError:
        raise malformed from None


def moment(field: str, value: object) -> datetime:
    if not isinstance(value, datetime) or timezone.is_naive(value):
        raise InvalidInput(field, _("{field} must be a date and time with a time zone.").format(field=field))
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(field, _("{field} is out of range.").format(field=field)) from None


def future(field: str, value: object) -> datetime:
    if (when := moment(field, value)) <= timezone.now():
        raise InvalidInput(field, _("{field} must be in the future.").format(field=field))
    return when


def whole_number(field: str, value: object) -> int:
    """Check a version or a limit. One too large for the database becomes the largest that it takes."""
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise InvalidInput(field, _("{field} must be a whole number, 0 or more.").format(field=field))
    return min(value, conf.MAX_VERSION)


def finite(text: str) -> float:
    """Parse a JSON number. By itself, the decoder takes NaN and reads 1e999 as infinity."""
    if not math.isfinite(number := float(text)):
        raise ValueError(_("{number} is not a finite number.").format(number=text[:20]))
    return number


def safe_url(url: object) -> str | None:
    text = str(url or "")
    return text if len(text) <= conf.MAX_URL_LENGTH and WEB.fullmatch(text) else None


def id_of_tenant(tenant: object) -> str:
    """Check a `tenant` argument, and return its id."""
    if isinstance(tenant, Model):
        model = tenants.configured().model
        if model and not isinstance(tenant, model._meta.concrete_model or model):
            message = f"tenant must be an instance of {model.__name__}, not {tenant.__class__.__name__}."
            raise InvalidInput("tenant", message)
        if tenant.pk is None:
            raise InvalidInput("tenant", "tenant is not saved, or is already deleted.")
        tenant = str(tenant._meta.pk.to_python(tenant.pk))
    if not (id := label("tenant", tenant)):
        raise InvalidInput("tenant", _("{field} must not be empty.").format(field="tenant"))
    return id


def encode_payload(payload: object) -> str:
    if payload is None:
        return "{}"
    if not isinstance(payload, Mapping):
        raise InvalidInput("payload", f"The payload must be a dict, not {type(payload).__name__}.")
    payload = dict(payload)
    check_shape(payload)
    try:
        text = to_json(payload)
        size = len(text.encode())
    except (TypeError, ValueError) as error:
        raise InvalidInput("payload", f"The payload must hold only JSON values: {error}.") from None
    if size > conf.MAX_PAYLOAD_BYTES:
        raise InvalidInput("payload", TOO_LARGE)
    return text


def check_shape(payload: Any) -> None:
    """Refuse what is too deep or has too many values before the encoder spends time on it."""
    count = 0
    for depth, level in enumerate(levels(payload), 1):
        if depth > conf.MAX_PAYLOAD_DEPTH:
            message = f"The payload is nested deeper than the limit of {conf.MAX_PAYLOAD_DEPTH} levels."
            raise InvalidInput("payload", message)
        count += sum(map(len, level))
        if count > conf.MAX_PAYLOAD_BYTES:
            raise InvalidInput("payload", TOO_LARGE)


def levels(data: Any) -> Iterator[list[Any]]:
    """Yield the dicts and lists of a JSON value, one level of nesting at a time, without recursion."""
    parts: Iterable[Any] = [data]
    while level := [part for part in parts if isinstance(part, dict | list | tuple)]:
        yield level
        parts = chain.from_iterable(part.values() if isinstance(part, dict) else part for part in level)


class SendOptions(TypedDict, total=False):
    actor: Model | Actor | None
    subject: Model | None
    payload: Mapping[str, Any] | None
    key: str | int | UUID | None
    topic: str | None
    throttle_key: str | int | UUID | None
    send_at: datetime | None
    expires_at: datetime | None
    tenant: Model | str | None


@dataclass
class Draft:
    notification_type: type[BaseType]
    options: SendOptions
    columns: dict[str, Any]  # of the event row


# By field and id(), the columns of the actors and subjects that the rows of one call share.
Snapshots = dict[tuple[str, int], dict[str, str | None]]


def draft(
    notification_type: type[BaseType], options: SendOptions, snapshots: Snapshots | None = None
) -> Draft:
    snapshots = {} if snapshots is None else snapshots
    if unknown := options.keys() - SendOptions.__optional_keys__:
        owner = notification_type.__name__
        raise TypeError(f"{owner} takes no argument {min(unknown)!r}. Your own data goes in payload=.")
    actor, subject = options.get("actor"), checked_subject(notification_type, options.get("subject"))
    key = label("key", options.get("key"))
    now = timezone.now()
    send_at, expires_at = options.get("send_at"), options.get("expires_at")
    due = now if send_at is None else max(now, moment("send_at", send_at))
    for field, thing in (("actor", actor), ("subject", subject)):
        if (field, id(thing)) not in snapshots:
            snapshots[field, id(thing)] = snapshot(notification_type, field, thing)
    content: dict[str, Any] = {
        **snapshots["actor", id(actor)],
        **snapshots["subject", id(subject)],
        "topic": label("topic", options.get("topic")),
        "payload_version": notification_type.payload_version,
        "expires_at": None if expires_at is None else moment("expires_at", expires_at),
    }
    payload = encode_payload(options.get("payload"))
    decoded = json.loads(payload)
    payload_types = text.types_in(options.get("payload"))
    check_texts(notification_type, content, text.typed(decoded, payload_types))
    tenant_id, tenant_name = tenant_of(options.get("tenant"))
    throttle = throttle_of(notification_type, tenant_id, content["topic"], options.get("throttle_key"))
    columns = {
        **content,
        "tenant_id": tenant_id,
        "tenant_name": tenant_name,
        "type": notification_type.name,
        "key": key,
        "slot": ids.slot_for(notification_type.name, notification_type.priority_group, key, tenant_id),
        "priority": notification_type.priority,
        "payload": payload,
        "payload_types": json.dumps(payload_types) if payload_types else None,
        "digest": digest_of(content, decoded),
        "created_at": due,
        "scheduled": due > now,
        "throttle": throttle,
        "throttle_until": notification_type.throttle and now + notification_type.throttle,
    }
    return Draft(notification_type, options, columns)


def checked_subject(notification_type: type[BaseType], subject: object) -> object:
    expected = notification_type.subject_model
    if subject is None or isinstance(subject, ids.concrete(expected) if expected else Model):
        return subject
    takes = f"{notification_type.__name__} takes a {(expected or Model).__name__} instance as subject"
    raise InvalidInput("subject", f"{takes}, not {type(subject).__name__}.")


def snapshot(notification_type: type[BaseType], field: str, thing: Any) -> dict[str, str | None]:
    """Fill the columns in which an event keeps its actor or its subject."""
    model = key = shown = url = None
    if isinstance(thing, Actor):
        shown, url = thing.name, thing.url
    elif thing is not None:
        model, key = ids.reference(field, thing)
        shown = notification_type().display_name(thing)
        url = thing.get_absolute_url() if hasattr(thing, "get_absolute_url") else None
    columns = {
        f"{field}_model": model,
        f"{field}_id": key,
        f"{field}_name": None if thing is None else name(shown),
        f"{field}_url": stored_url(url),
    }
    if field == "actor":
        columns["actor_image"] = stored_url(notification_type().image(thing)) if model else None
    return columns


def stored_url(url: object) -> str | None:
    return safe_url(storable(str(url))) if url else None


def tenant_of(tenant: object) -> tuple[str | None, str | None]:
    """Look up a tenant's id and name."""
    if tenant is None:
        return None, None
    id = id_of_tenant(tenant)
    found = tenant if isinstance(tenant, Model) else tenants.load(id)
    if found is None:
        raise InvalidInput("tenant", f"No tenant has the id {id!r}.")
    return id_of_tenant(found), name(found)


def digest_of(content: dict[str, Any], payload: dict[str, Any]) -> int:
    """Work out a number that is equal for equal content, whichever class stood for the actor or the subject."""
    labels = {name: ids.identity(content[name]) for name in ("actor_model", "subject_model") if content[name]}
    compared = content | labels
    del compared["actor_image"]  # A new picture is no news.
    return ids.fingerprint(*compared.values(), sorted_json(payload))


def check_texts(notification_type: type[BaseType], content: dict[str, Any], payload: dict[str, Any]) -> None:
    """Fill the texts in once, so that the sender hears of a mistake and no reader does."""
    values = {**payload, "actor": ""}
    if content["subject_name"] is not None:
        values["subject"] = ""
    for field, template in notification_type.format_strings().items():
        if field in ("text", "bundle_text") and not notification_type.fills_in_text():
            continue
        more = {"others": 1} if field == "bundle_text" else {"user": ""} if field.endswith("done") else {}
        where = f"{notification_type.__name__}.{field}"
        try:
            fill(template, values | more)
        except KeyError as error:
            uses = f"{where} uses {{{error.args[0]}}}"
            if error.args[0] == "subject":
                raise InvalidInput("subject", f"{uses}, but no subject was given.") from None
            has = f"has only: {', '.join(payload)}" if payload else "is empty"
            raise InvalidInput("payload", f"{uses}, but the payload {has}.") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise InvalidInput("payload", f"{where} cannot be filled in: {error}.") from None


def throttle_of(
    notification_type: type[BaseType], tenant_id: str | None, topic: str, throttle_key: object
) -> int | None:
    key, owner = label("throttle_key", throttle_key), notification_type.__name__
    if notification_type.throttle and not key:
        raise InvalidInput("throttle_key", f"{owner} has a throttle, so it needs a throttle_key.")
    if key and not notification_type.throttle:
        raise InvalidInput("throttle_key", f"{owner} was given a throttle_key, but declares no throttle.")
    return ids.fingerprint(notification_type.name, topic, key, *filter(None, [tenant_id])) if key else None

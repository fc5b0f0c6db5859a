"""Checks what callers pass, and turns the arguments of a send into an event that is ready to store.

Each check returns the clean value or raises InvalidInput.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Any, TypedDict
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications import conf, tracing
from notifications.types import ids, tenants
from notifications.types.base import Actor, BaseType
from notifications.types.errors import InvalidInput, invalid
from notifications.types.items import Party
from notifications.types.text import UNSTORABLE, fill, safe_url, storable, typed, types_in

TOO_LARGE = f"The payload is larger than the limit of {conf.MAX_PAYLOAD_BYTES // 1024} KiB."

to_json = DjangoJSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
sorted_json = json.JSONEncoder(sort_keys=True).encode


# Single values


def name(value: object) -> str:
    """Cut the name of an actor, a subject or a tenant to what is copied."""
    text = str(value or "")
    return storable(text if len(text) <= conf.MAX_COPIED_NAME else text[: conf.MAX_COPIED_NAME - 1] + "…")


def label(field: str, value: object) -> str:
    """Check a key or a topic. None becomes the empty string."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise invalid(field, _("{field} must be text."))
    text = str(value)
    if len(text) > conf.MAX_KEY_LENGTH:
        message = _("{field} is longer than the limit of {limit} characters.")
        raise invalid(field, message, limit=conf.MAX_KEY_LENGTH)
    if UNSTORABLE.search(text):
        raise invalid(field, _("{field} holds a NUL or a lone surrogate."))
    return text


def party(field: str, value: object) -> tuple[str, str]:
    """Read a model's label and a key from an item's actor or subject, or from "app.model:id" or a bare id."""
    text = value.ref if isinstance(value, Party) else value
    text = (text if isinstance(text, str) else label(field, text)).strip()
    malformed = invalid(field, _("{field} must be written as app.model:id."))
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
        raise invalid(field, _("{field} must be a date and time with a time zone."))
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise invalid(field, _("{field} is out of range.")) from None


def future(field: str, value: object) -> datetime:
    if (when := moment(field, value)) <= timezone.now():
        raise invalid(field, _("{field} must be in the future."))
    return when


def whole_number(field: str, value: object) -> int:
    """Check a version or a limit. One too large for the database becomes the largest that it takes."""
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise invalid(field, _("{field} must be a whole number, 0 or more."))
    return min(value, conf.MAX_VERSION)


def finite(text: str) -> float:
    """Parse a JSON number. By itself, the decoder takes NaN and reads 1e999 as infinity."""
    if not math.isfinite(number := float(text)):
        raise ValueError(_("{number} is not a finite number.").format(number=text[:20]))
    return number


def id_of_tenant(tenant: object) -> str:
    """Check a `tenant` argument, and return its id."""
    model = tenants.configured().model
    if isinstance(tenant, Model):
        if model and not isinstance(tenant, ids.concrete(model)):
            message = f"tenant must be an instance of {model.__name__}, not {tenant.__class__.__name__}."
            raise InvalidInput("tenant", message)
        if tenant.pk is None:
            raise InvalidInput("tenant", "tenant is not saved, or is already deleted.")
        tenant = str(tenant._meta.pk.to_python(tenant.pk))
    if not (id := label("tenant", tenant)):
        raise invalid("tenant", _("{field} must not be empty."))
    with suppress(ValidationError):  # A UUID or a number has several spellings.
        return str(model._meta.pk.to_python(id)) if model else id
    return id


# Payloads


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


# Events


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
    """An event that has been checked, and is not stored yet."""

    notification_type: type[BaseType]
    options: SendOptions
    columns: dict[str, Any]  # of the event row


# The columns of each actor and subject, by field and id(), so that `send_many` asks a shared one for them once.
Snapshots = dict[tuple[str, int], dict[str, str | None]]


def draft(declared: type[BaseType], options: SendOptions, snapshots: Snapshots | None = None) -> Draft:
    """Check the arguments of a send or a publish, and work out the columns of its event."""
    if unknown := options.keys() - SendOptions.__optional_keys__:
        owner = declared.__name__
        raise TypeError(f"{owner} takes no argument {min(unknown)!r}. Your own data goes in payload=.")
    content = content_of(declared, options, {} if snapshots is None else snapshots)
    key, send_at, now = label("key", options.get("key")), options.get("send_at"), timezone.now()
    due = now if send_at is None else max(now, moment("send_at", send_at))
    payload, payload_types = encode_payload(options.get("payload")), types_in(options.get("payload"))
    decoded = json.loads(payload)
    check_texts(declared, content, typed(decoded, payload_types))
    options = with_tenant_of_subject(options)
    tenant_id, tenant_name = tenant_of(options.get("tenant"))
    columns = content | {
        "tenant_id": tenant_id,
        "tenant_name": tenant_name,
        "type": declared.name,
        "key": key,
        "slot": ids.slot_for(declared.name, declared.priority_group, key, tenant_id),
        "priority": declared.priority,
        "payload": payload,
        "payload_types": json.dumps(payload_types) if payload_types else None,
        "digest": digest_of(content, decoded),
        "created_at": due,
        "scheduled": due > now,
        "throttle": throttle_of(declared, tenant_id, content["topic"], options.get("throttle_key")),
        "throttle_until": declared.throttle and now + declared.throttle,
        "trace": tracing.current(),
    }
    return Draft(declared, options, columns)


def content_of(declared: type[BaseType], options: SendOptions, snapshots: Snapshots) -> dict[str, Any]:
    """Work out the columns that, with the payload, say whether two events are alike. Digests depend on their order."""
    content: dict[str, Any] = {}
    subject, expires_at = checked_subject(declared, options.get("subject")), options.get("expires_at")
    for field, thing in (("actor", options.get("actor")), ("subject", subject)):
        if (field, id(thing)) not in snapshots:
            snapshots[field, id(thing)] = snapshot(declared, field, thing)
        content |= snapshots[field, id(thing)]
    return content | {
        "topic": label("topic", options.get("topic")),
        "payload_version": declared.payload_version,
        "expires_at": None if expires_at is None else moment("expires_at", expires_at),
    }


def checked_subject(declared: type[BaseType], subject: object) -> object:
    expected = declared.subject_model
    if subject is None or isinstance(subject, ids.concrete(expected) if expected else Model):
        return subject
    takes = f"{declared.__name__} takes a {(expected or Model).__name__} instance as subject"
    raise InvalidInput("subject", f"{takes}, not {type(subject).__name__}.")


def snapshot(declared: type[BaseType], field: str, thing: Any) -> dict[str, str | None]:
    """Fill the columns in which an event keeps its actor or its subject."""
    model = key = shown = url = None
    if isinstance(thing, Actor):
        shown, url = thing.name, thing.url
    elif thing is not None:
        model, key = ids.reference(field, thing)
        shown, url = declared().display_name(thing), url_of(thing)
    columns = {
        f"{field}_model": model,
        f"{field}_id": key,
        f"{field}_name": None if thing is None else name(shown),
        f"{field}_url": stored_url(url),
    }
    if field == "actor":
        columns["actor_image"] = stored_url(declared().image(thing)) if model else None
    return columns


def url_of(instance: Model) -> Any:
    return instance.get_absolute_url() if hasattr(instance, "get_absolute_url") else None


def stored_url(url: object) -> str | None:
    return safe_url(storable(str(url))) if url else None


def with_tenant_of_subject(options: SendOptions) -> SendOptions:
    """Name the subject's tenant in a call that names none, and refuse a call that names another."""
    subject, named = options.get("subject"), options.get("tenant")
    if (owner := owner_of(subject)) is None:
        return options
    if named is None:
        return {**options, "tenant": owner}
    if (named_id := id_of_tenant(named)) != (owner_id := id_of_tenant(owner)):
        message = f"tenant is {named_id!r}, but Tenants.of() says that the subject belongs to {owner_id!r}."
        raise InvalidInput("tenant", message)
    return options


def owner_of(subject: object) -> Any:
    return tenants.configured().of(subject) if isinstance(subject, Model) else None


def key_scopes(tenant_id: str | None, subject: object) -> set[str | None]:
    """List the tenants in which `retract` and `resolve` look for a key. None stands for no tenant."""
    owner = None if tenant_id else owner_of(subject)
    # With None still, for what was sent before the subject had a tenant.
    return {tenant_id} if owner is None else {None, id_of_tenant(owner)}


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
    del compared["actor_image"]  # A new picture alone does not change a notification.
    return ids.fingerprint(*compared.values(), sorted_json(payload))


def check_texts(declared: type[BaseType], content: dict[str, Any], payload: dict[str, Any]) -> None:
    """Fill the texts in once, so that a mistake is raised to the sender and not shown to readers."""
    values = {**payload, "actor": ""}
    if content["subject_name"] is not None:
        values["subject"] = ""
    for field, template in declared.format_strings().items():
        if field in ("text", "bundle_text") and not declared.fills_in_text():
            continue
        more = {"others": 1} if field == "bundle_text" else {"user": ""} if field.endswith("done") else {}
        where = f"{declared.__name__}.{field}"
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
    declared: type[BaseType], tenant_id: str | None, topic: str, throttle_key: object
) -> int | None:
    """Check a `throttle_key`, and hash it into the name of the window that the event asks for."""
    key, owner = label("throttle_key", throttle_key), declared.__name__
    if declared.throttle and not key:
        raise InvalidInput("throttle_key", f"{owner} has a throttle, so it needs a throttle_key.")
    if key and not declared.throttle:
        raise InvalidInput("throttle_key", f"{owner} was given a throttle_key, but declares no throttle.")
    return ids.fingerprint(declared.name, topic, key, *filter(None, [tenant_id])) if key else None

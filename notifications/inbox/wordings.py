"""Stores wordings, and keeps them in each process.

Whatever reads notifications also reads REVISION in the same statement, so a change shows at once and costs no query.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django.utils.translation import gettext as _

from notifications.db import host, sql, transactions
from notifications.models import Wording, WordingRevision
from notifications.preferences import choices
from notifications.preferences.settings import parse_language
from notifications.types import arguments, placeholders
from notifications.types.errors import InvalidInput, invalid
from notifications.types.wordings import Place, Wordings, check_field

REVISION = "(SELECT number FROM belfry_wording_revision WHERE id = 1)"  # NULL until there is a wording


def at(revision: int | None) -> Wordings | None:
    return None if revision is None else load(revision)


@lru_cache(maxsize=2)  # The last one too, for requests that began before a change.
def load(revision: int) -> Wordings:
    rows = Wording.objects.filter(is_latest=True).exclude(text=None).values_list(*Place._fields, "text")
    return Wordings({Place(*place): text for *place, text in rows})


def current() -> Wordings:
    [(revision,)] = sql.run(f"SELECT {REVISION}")
    return at(revision) or Wordings({})


@contextmanager
def changing() -> Iterator[None]:
    """Open a transaction that waits for any other change, and that every process will notice."""
    with transactions.atomic():
        sql.upsert([WordingRevision(id=1, number=secrets.randbits(60))], unique=["id"], update=["number"])
        yield


def language_of(given: object) -> str:
    if settings.USE_I18N:
        language = parse_language(given)
    elif str(given).strip().lower().replace("_", "-").partition("-")[0] != (language := site_language()):
        raise invalid("language", _("The language must be one of: {offered}."), offered=language)
    if not language:
        raise InvalidInput("language", _("Name a language."))
    return language.lower()


def site_language() -> str:
    return settings.LANGUAGE_CODE.lower().partition("-")[0]


def set_wording(type: Any, field: object, text: object, language: object, tenant: object, by: Any) -> None:
    declared, name = choices.declared_as(type), arguments.label("field", field).strip().lower()
    tenant_id, _tenant_name = arguments.tenant_of(tenant)
    place = Place(tenant_id or "", declared.name, language_of(language), name)
    latest = Wording.objects.filter(**place._asdict(), is_latest=True)
    if text is not None or not latest.exists():  # One that the code has outgrown can still be removed.
        check_field(declared, name)
    text = None if text is None else placeholders.cleaned(declared, text)
    author = None if by is None else host.key_of(by, "by")
    if latest.values_list("text", flat=True).first() != text:
        with changing():
            latest.update(is_latest=False)
            Wording.objects.create(
                **place._asdict(), text=text, is_latest=True, by_id=author, at=timezone.now()
            )


def rename(old: str, new: str) -> int:
    """Move a type's wordings to its new name. Where that has one already, the old one becomes history."""
    if not (rows := Wording.objects.filter(type=old)).exists():
        return 0
    same = {name: OuterRef(name) for name in ("tenant", "language", "field")}
    with changing():
        rows.filter(Exists(Wording.objects.filter(type=new, **same))).update(is_latest=False)
        moved = rows.filter(is_latest=True).exclude(text=None).count()
        rows.update(type=new)
    return moved


def forget(column: str, values: Collection[str]) -> int:
    """Delete the wordings of some tenants or types, with their history. Returns how many were in force."""
    if not (rows := Wording.objects.filter(sql.Among(column, values))).exists():
        return 0
    with changing():
        in_force = rows.filter(is_latest=True).exclude(text=None).count()
        rows.delete()
    return in_force

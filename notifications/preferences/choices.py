"""Lists and stores the switches that a user or a tenant has set."""

import logging
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

from django.db import connection
from django.db.models import Exists, Max, OuterRef, QuerySet
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import host, locks, sql, transactions
from notifications.db.host import Key
from notifications.models import BlockedAddress, Event, Mute, Preference, TenantCount
from notifications.preferences import switches
from notifications.preferences.switches import Rules
from notifications.types import arguments, registry, tenants
from notifications.types.base import ALWAYS, BaseType
from notifications.types.errors import InvalidInput, invalid

logger = logging.getLogger("notifications")

Changes = dict[tuple[str, str, str], bool | None]  # by type, channel and topic. None forgets a choice


# Showing the switches


def types_in_use() -> list[type[BaseType]]:
    """List the declared types, without the built-in ones that this site has not sent."""
    declared = registry.declared
    built_in = [name for name in declared if registry.is_built_in(declared[name])]
    exists = ", ".join(["EXISTS (SELECT 1 FROM belfry_event WHERE type = %s)"] * len(built_in))
    sent = dict(zip(built_in, sql.run(f"SELECT {exists}", built_in)[0], strict=True)) if built_in else {}
    return [declared[name] for name in declared if sent.get(name, True)]


def listed_for(user: Any, tenant_id: str | None, types: Iterable[type[BaseType]]) -> list[type[BaseType]]:
    """Keep the types that the host shows this user, in one tenant or in general."""
    declared = tenants.configured()
    tenant = tenants.load(tenant_id) if tenant_id and declared.overrides("offers") else None

    def is_listed(one: type[BaseType]) -> bool:
        try:
            return (tenant is None or declared.offers(tenant, one)) and one().in_preferences(user)
        except Exception:
            logger.exception(
                "in_preferences() or offers() failed for %s, so the type is listed.", one.__name__
            )
            return True

    return list(filter(is_listed, types))


class Choices(Rules):
    """One user's switches as a preferences page shows them, in one tenant or in general."""

    def __init__(self, user: Any, tenant: str | None = None, left_out: Collection[str] = ()) -> None:
        """`left_out` names the channels that cannot reach the user."""
        super().__init__()
        self.left_out = left_out
        self.user, self.key, self.tenant = user, host.key_of(user, "user"), tenant or ""
        columns = ("tenant", "type", "topic", "channel", "enabled", "locked", "user")
        rows = Preference.objects.filter(user=self.key, tenant__in={"", self.tenant}).values_list(*columns)
        if tenant:
            of_tenant = Preference.objects.filter(user=None, tenant=tenant).values_list(*columns)
            rows = rows.union(of_tenant, all=True)
        self.own = set()  # the type, topic and channel of each choice that the user has made here
        for scope, name, topic, channel, enabled, locked, owner in rows:
            self.add((scope, name, topic, channel), owner, enabled, locked)
            if scope == self.tenant and owner is not None:
                self.own.add((name, topic, channel))

    @cached_property
    def types(self) -> list[type[BaseType]]:
        """List the types to show. An unused built-in one stays for as long as the user has a choice about it."""
        listed = {one.name for one in types_in_use()} | {name for name, _topic, _channel in self.own}
        usable = (one for one in registry.declared.values() if one.name in listed and self.channels(one))
        return listed_for(self.user, self.tenant, usable)

    def channels(self, declared: type[BaseType]) -> list[str]:
        return [name for name in declared.channels if name not in self.left_out]

    def is_on(self, declared: type[BaseType], channel: str, topic: str | None = None) -> bool:
        """Say whether the switch is on, leaving mutes aside."""
        return not self.switched_off({self.key}, declared, channel, self.tenant, topic or "")

    def is_locked(self, declared: type[BaseType], channel: str) -> bool:
        return self.is_fixed(declared, channel, self.tenant)

    def is_off_throughout(self, declared: type[BaseType], channel: str) -> bool:
        """Say whether the user has switched a type off here, and none of its topics is on."""
        topics = {topic for _scope, name, topic, _channel in self.stored if name == declared.name}
        return self.has_choice(declared, channel) and not any(
            self.is_on(declared, channel, one) for one in topics
        )

    def has_choice(self, declared: type[BaseType], channel: str, topic: str | None = None) -> bool:
        return (declared.name, topic or "", channel) in self.own

    def as_list(self) -> list[dict[str, Any]]:
        """List each type and channel as it stands, and then the choices about topics."""
        whole_types = [
            {"type": one.name, "channel": channel, "enabled": self.is_on(one, channel), "topic": None}
            for one in sorted(self.types, key=lambda one: one.name)
            for channel in self.channels(one)
        ]
        return whole_types + [
            choice
            for choice in chosen(self.key, self.tenant)
            if choice["topic"] and (self.tenant, choice["type"], choice["channel"]) not in self.locks
        ]

    def topics(self, declared: type[BaseType]) -> dict[str, str]:
        """Label each topic that the type offers, or that the user has made a choice about."""
        own = {topic: topic for name, topic, _channel in self.own if topic and name == declared.name}
        return dict(sorted((own | topic_labels(declared, self.user)).items()))


def topic_labels(declared: type[BaseType], user: Any) -> dict[str, str]:
    """Ask a type for its topics. One that fails offers none, so that the other switches still work."""
    try:
        pairs = (one if isinstance(one, tuple | list) else (one, one) for one in declared().topics(user))
        return {name: str(label) for topic, label in pairs if (name := arguments.label("topic", topic))}
    except Exception:
        logger.exception("%s.topics() failed, so its topics are not offered.", declared.__name__)
        return {}


# Storing choices and defaults


def chosen(user: Key, tenant: str | None) -> list[dict[str, Any]]:
    """List the user's choices, except those about a type or a channel that no longer offers one."""
    rows = Preference.objects.filter(user=user, tenant=tenant or "")
    declared = registry.declared
    return [
        {"type": name, "channel": channel, "enabled": enabled, "topic": topic or None}
        for name, topic, channel, enabled in sorted(rows.values_list("type", "topic", "channel", "enabled"))
        if name in declared and switches.is_optional(declared[name], channel)
    ]


def tenants_with_choices(user: Key) -> list[str]:
    """List the tenants in which a user's general switches may be overruled, or may not show the default."""
    own = Preference.objects.filter(user=user).exclude(tenant="").values_list("tenant", flat=True)
    heard_from = TenantCount.objects.filter(user=user).values("tenant")
    defaults = Preference.objects.filter(user=None, tenant__in=heard_from).values_list("tenant", flat=True)
    return sorted(own.union(defaults))


def choose(user: Key, tenant: str | None, preferences: Iterable[Mapping[str, Any]]) -> None:
    """Store all of these choices, or none. Rows that already say the same are left as they are."""
    limit = conf.MAX_PREFERENCES
    too_many = invalid("preferences", _("A user can have at most {limit} preferences."), limit=limit)
    if len(given := list(islice(preferences, limit + 1))) > limit:
        raise too_many
    changes, scope = dict(map(checked, given)), tenant or ""
    changes = without_locked(changes, tenant) if tenant else changes
    with transactions.atomic():
        locks.inbox(user)
        stored = Preference.objects.filter(user=user)
        stale = []
        here = stored.filter(tenant=scope).values_list("pk", "type", "channel", "topic", "enabled")
        for id, name, channel, topic, enabled in here:
            if changes.get((name, channel, topic), enabled) == enabled:
                changes.pop((name, channel, topic), None)
            else:
                stale.append(id)
        stored.filter(sql.Among("id", stale)).delete()
        Preference.objects.bulk_create(
            Preference(user_id=user, tenant=scope, type=name, channel=channel, topic=topic, enabled=enabled)
            for (name, channel, topic), enabled in changes.items()
            if enabled is not None
        )
        if stored.count() > limit:
            raise too_many


def without_locked(changes: Changes, tenant: str) -> Changes:
    """Refuse a choice that goes against a lock. One that agrees is not stored, so the user's own outlasts the lock."""
    locks, free = locks_of(tenant), Changes()
    for (name, channel, topic), enabled in changes.items():
        if enabled is None or (name, channel) not in locks:
            free[name, channel, topic] = enabled
        elif enabled != locks[name, channel]:
            message = _("This workspace has locked “{channel}” for “{type}”, so that cannot be changed.")
            raise invalid("channel", message, type=registry.declared[name].label, channel=channel)
    return free


def locks_of(tenant: str) -> dict[tuple[str, str], bool]:
    """Read a tenant's locked defaults, by type and channel."""
    return {(one["type"], one["channel"]): one["enabled"] for one in defaults(tenant) if one["locked"]}


def set_default(tenant: str, preference: Mapping[str, Any], locked: bool) -> None:
    (name, channel, _topic), enabled = checked(preference)
    if not isinstance(locked, bool) or (locked and preference["enabled"] is None):
        raise InvalidInput("locked", "locked must be True or False, and a lock needs enabled to be too.")
    if enabled is None:
        Preference.objects.filter(user=None, tenant=tenant, type=name, channel=channel).delete()
        return
    sql.run(
        """INSERT INTO belfry_preference (tenant, type, channel, topic, enabled, locked)
           VALUES (%s, %s, %s, '', %s, %s) ON CONFLICT (tenant, type, channel) WHERE user_id IS NULL
           DO UPDATE SET enabled = excluded.enabled, locked = excluded.locked""",
        [tenant, name, channel, enabled, locked],
    )


def defaults(tenant: str) -> list[dict[str, Any]]:
    rows = Preference.objects.filter(user=None, tenant=tenant).order_by("type", "channel")
    return [dict(row) for row in rows.values("type", "channel", "enabled", "locked")]


def checked(preference: Mapping[str, Any]) -> tuple[tuple[str, str, str], bool | None]:
    """Check a choice. Returns its type, channel and topic, and what to store, which is None to forget it."""
    declared = declared_as(preference.get("type"))
    name, channel = declared.name, arguments.label("channel", preference.get("channel"))
    enabled = preference.get("enabled", "")
    if channel not in declared.channels:
        message = _("“{type}” does not offer the channel “{channel}”. It offers: {offered}.")
        raise invalid("channel", message, type=name, channel=channel, offered=", ".join(declared.channels))
    if enabled is not None and not isinstance(enabled, bool):
        raise InvalidInput("enabled", _("enabled must be true or false."))
    if declared.channels[channel] is ALWAYS:
        if enabled is False:
            message = _("“{type}” always goes by “{channel}”, so that cannot be switched off.")
            raise invalid("channel", message, type=name, channel=channel)
        enabled = None
    return (name, channel, arguments.label("topic", preference.get("topic"))), enabled


def declared_as(type_or_name: object) -> type[BaseType]:
    name = arguments.label("type", getattr(type_or_name, "name", type_or_name))
    if name not in registry.declared:
        raise invalid("type", _("There is no notification type named “{type}”."), type=name)
    return registry.declared[name]


# Carrying stored choices over when a type or a channel gets a new name


def stored_names(field: str) -> set[str]:
    """Find the types or the channels that preferences name. The checks of `migrate` ask before the table exists."""
    if Preference._meta.db_table not in connection.introspection.table_names():
        return set()
    return set(Preference.objects.values_list(field, flat=True).distinct())


def stores(field: str) -> list[tuple[QuerySet[Any], str, str, set[str]]]:
    """List where a name is stored: the rows, the column, the name's prefix, and the rest of the unique key."""
    switch = {"tenant", "type", "channel", "topic"} - {field}
    of_users = (Preference.objects.filter(user__isnull=False), field, "", {"user", *switch})
    of_tenants = (Preference.objects.filter(user=None), field, "", switch)
    if field == "type":
        return [of_users, of_tenants, (BlockedAddress.objects.exclude(type=""), field, "", {"key", "tenant"})]
    return [of_users, of_tenants, (Mute.objects.all(), "target", "channel:", {"user", "tenant"})]


def rename_choices(field: str, old: str, new: str) -> int:
    """Move choices to a new name, unless one was already made there. Returns how many were moved."""
    moved = 0
    with transactions.atomic():
        for rows, column, prefix, key in stores(field):
            newer = rows.filter(**{column: prefix + new}, **{name: OuterRef(name) for name in key})
            moved += rows.filter(~Exists(newer), **{column: prefix + old}).update(**{column: prefix + new})
        forget_choices(field, old)
    return moved


def forget_choices(field: str, name: str) -> int:
    named = (rows.filter(**{column: prefix + name}) for rows, column, prefix, _key in stores(field))
    return sum(rows.delete()[0] for rows in named)


def rename_events(old: str, new: str) -> int:
    """Give stored events their type's new name, a range of ids at a time, so that no lock is held for long."""
    last = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    return sum(
        Event.objects.filter(pk__range=(first, first + conf.chunk_size() - 1), type=old).update(type=new)
        for first in range(1, last + 1, conf.chunk_size())
    )

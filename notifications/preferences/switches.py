"""Which channels are on for whom: the users' choices and mutes, and the tenants' defaults."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import product
from typing import Any

from django.utils import timezone

from notifications.db import host, sql
from notifications.db.host import Key
from notifications.types import ids
from notifications.types.base import ALWAYS, ON, BaseType

WHOLE_TENANT = "tenant:"

# A tenant, a type, a topic and a channel. An empty tenant or topic stands for all.
Switch = tuple[str, str, str, str]


def party_target(role: str, label: str | None, key: str) -> str:
    """Name a muted subject or actor. An actor with no row has no label, and its name is its key."""
    return f"{role}:{ids.identity(label) if label else ''}:{key}"


def mute_targets(event: Any, channels: Iterable[str]) -> list[str]:
    """List the mutes that would stop an event on these channels."""
    found = [f"channel:{channel}" for channel in channels]
    if event.tenant_id:
        found.append(WHOLE_TENANT)
    if event.topic:
        found.append(f"topic:{event.topic}")
    if event.subject_model:
        found.append(party_target("subject", event.subject_model, event.subject_id))
    if event.actor_model or event.actor_name is not None:
        found.append(party_target("actor", event.actor_model, event.actor_id or event.actor_name))
    return found


def is_optional(declared: type[BaseType], channel: str) -> bool:
    """Say whether the type offers the channel, and lets users switch it."""
    return declared.channels.get(channel, ALWAYS) is not ALWAYS


class Rules:
    """Stored choices and defaults, and the order in which they overrule each other."""

    def __init__(self) -> None:
        # Under the user None is a tenant's default.
        self.stored: dict[Switch, dict[Key | None, bool]] = defaultdict(dict)
        self.locks: dict[tuple[str, str, str], bool] = {}  # the locked defaults, by tenant, type and channel

    def add(self, switch: Switch, user: Key | None, enabled: bool, locked: bool) -> None:
        tenant, name, _topic, channel = switch
        self.stored[switch][host.key(user)] = bool(enabled)
        if locked:
            self.locks[tenant, name, channel] = bool(enabled)

    def is_fixed(self, declared: type[BaseType], channel: str, tenant: str) -> bool:
        """Say whether users have no say, because of the type or of a tenant's lock."""
        return not is_optional(declared, channel) or (tenant, declared.name, channel) in self.locks

    def switched_off(
        self, keys: set[Key], declared: type[BaseType], channel: str, tenant: str, topic: str
    ) -> dict[Key, str]:
        """Find the users who have a switch off, each with the reason. One who has chosen nothing costs no step."""
        name, default = declared.name, declared.channels.get(channel)
        if not is_optional(declared, channel):
            return {} if default else dict.fromkeys(keys, "off")
        if (tenant, name, channel) in self.locks:
            return {} if self.locks[tenant, name, channel] else dict.fromkeys(keys, "locked_off")
        by_default = self.stored.get((tenant, name, "", channel), {}).get(None, default is ON)
        off = {} if by_default else dict.fromkeys(keys, "off")
        # From the weakest choice to the strongest.
        for scope, about in product(dict.fromkeys(("", tenant)), dict.fromkeys(("", topic))):
            choices = self.stored.get((scope, name, about, channel), {})
            for user in choices and choices.keys() & keys:
                if choices[user]:
                    off.pop(user, None)
                else:
                    off[user] = "off_for_topic" if about else "off"
        return off


class Switches(Rules):
    """All that decides whether some users hear of some events by some channels, from one query.

    An event is anything with an event's type, topic, tenant, actor and subject columns.
    """

    def __init__(self, keys: Collection[Key], events: Iterable[Any], channels: Collection[str]) -> None:
        super().__init__()
        self.muted: dict[tuple[str, str], set[Key]] = defaultdict(set)
        self.inactive: set[Key] = set()
        if not keys or not (events := list(events)):
            return
        for user, tenant, name, topic, channel, enabled, locked in sql.run_prepared(
            *rules_sql(keys, events, channels)
        ):
            if name is not None:
                self.add((tenant, name, topic, channel), user, enabled, locked)
            elif topic is not None:
                self.muted[tenant, topic].add(host.key(user))
            else:
                self.inactive.add(host.key(user))

    def off(self, keys: set[Key], declared: type[BaseType], channel: str, event: Any) -> dict[Key, str]:
        """Find the users whom an event must not reach by a channel, each with the reason as `Reason` names it."""
        tenant = event.tenant_id or ""
        off = self.switched_off(keys, declared, channel, tenant, event.topic)
        if self.muted and not self.is_fixed(declared, channel, tenant):
            for mute in product({"", tenant}, mute_targets(event, [channel])):
                off = dict.fromkeys(keys & self.muted.get(mute, set()), "muted") | off
        return off

    def wanting(self, keys: Iterable[Key], declared: type[BaseType], event: Any) -> dict[str, set[Key]]:
        """Find, for each channel of a type, those of the users who are active and have it on."""
        active = set(keys)
        active -= active & self.inactive
        return {
            name: active.difference(self.off(active, declared, name, event)) for name in declared.channels
        }


def rules_sql(keys: Collection[Key], events: list[Any], channels: Collection[str]) -> tuple[str, list[Any]]:
    """Select rows for choices, for defaults, for mutes (with no type) and for inactive users (with nothing else)."""
    tenants = {event.tenant_id for event in events if event.tenant_id}
    targets = {target for event in events for target in mute_targets(event, channels)}
    owners, packed = host.among_users("user_id", keys)
    given, listed = host.listed(keys)
    active, active_params = host.active_sql()
    of_type, names = one_of("type", {event.type for event in events}, len(keys))
    of_topic, topics = one_of("topic", {"", *(event.topic for event in events)}, len(keys))
    of_tenant, scopes = one_of("tenant", {"", *tenants}, len(keys))
    of_target, target_params = one_of("target", targets, len(keys))
    anyone_mutes, _ = one_of("target", targets)
    columns = "user_id, tenant, type, topic, channel, enabled, locked"
    # Mostly nobody has such a mute. A limit of 0 then skips the users on both databases, which a condition does not.
    text = f"""SELECT {columns} FROM belfry_preference WHERE {of_type} AND {of_topic} AND {of_tenant} AND {owners}
        UNION ALL SELECT * FROM (
            SELECT user_id, tenant, CAST(NULL AS text), target, CAST(NULL AS text), FALSE, FALSE
            FROM belfry_mute WHERE {of_target} AND {owners} AND (until IS NULL OR until > %s)
            LIMIT CASE WHEN EXISTS (SELECT 1 FROM belfry_mute WHERE {anyone_mutes}) THEN {2**31} ELSE 0 END) mutes
        UNION ALL SELECT user_id, NULL, NULL, NULL, NULL, NULL, NULL FROM {given} k
        WHERE NOT EXISTS (SELECT 1 FROM ({active}) active WHERE belfry_user = k.user_id)"""
    params = [*names, *topics, *scopes, packed, *target_params, packed, timezone.now(), *target_params]
    params += [listed, *active_params]
    if tenants:
        of_tenant, scopes = one_of("tenant", tenants)
        text += f""" UNION ALL SELECT {columns} FROM belfry_preference
            WHERE user_id IS NULL AND {of_tenant} AND {of_type}"""
        params += [*scopes, *names]
    return text, params


def one_of(column: str, values: Collection[str], for_users: int = 0) -> tuple[str, list[Any]]:
    """Write `column IN values`, for a statement that also names this many users."""
    # An index is probed for each pair of user and value. Where those are many, an expression keeps it off.
    if len(values) > 2 and len(values) * for_users > 1_000:
        column = f"({column} || '')"
    if len(values) <= 12:
        return f"{column} IN ({', '.join(['%s'] * len(values))})", list(values)
    where, packed = sql.among(column, values, "text")
    return where, [packed]

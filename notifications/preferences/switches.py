"""Which channels are on for whom: the users' choices and mutes, and the tenants' defaults."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from django.utils import timezone

from notifications import conf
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
    """The mutes that would stop an event on these channels."""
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


def is_optional(notification_type: type[BaseType], channel: str) -> bool:
    """Whether the type offers the channel, and lets users switch it."""
    return notification_type.channels.get(channel, ALWAYS) is not ALWAYS


class Rules:
    """Stored choices and defaults, and the order in which they overrule each other."""

    def __init__(self) -> None:
        # Under the user None is a tenant's default.
        self.stored: dict[Switch, dict[Key | None, bool]] = defaultdict(dict)

    def default(self, notification_type: type[BaseType], channel: str, tenant: str) -> bool:
        declared = notification_type.channels[channel] is ON
        return self.stored.get((tenant, notification_type.name, "", channel), {}).get(None, declared)

    def layers(
        self, name: str, channel: str, tenant: str, topic: str
    ) -> Iterator[tuple[str, Mapping[Key, bool]]]:
        """The choices that apply, weakest first, each with its topic."""
        for scope in dict.fromkeys(("", tenant)):
            for about in dict.fromkeys(("", topic)):
                if choices := self.stored.get((scope, name, about, channel)):
                    yield about, choices

    def why_switched_off(
        self, user: Key, notification_type: type[BaseType], channel: str, tenant: str, topic: str
    ) -> str | None:
        if not is_optional(notification_type, channel):
            return None if channel in notification_type.channels else "off"
        on, for_topic = self.default(notification_type, channel, tenant), False
        for about, choices in self.layers(notification_type.name, channel, tenant, topic):
            if user in choices:
                on, for_topic = choices[user], bool(about)
        return None if on else "off_for_topic" if for_topic else "off"


class Switches(Rules):
    """All that decides whether some users hear of some events, from one query.

    An event is anything with an event's type, topic, tenant, actor and subject columns.
    """

    def __init__(self, keys: Collection[Key], events: Iterable[Any]) -> None:
        super().__init__()
        self.muted: dict[tuple[str, str], set[Key]] = defaultdict(set)
        self.inactive: set[Key] = set()
        if not keys or not (events := list(events)):
            return
        for user, tenant, name, topic, channel, enabled in sql.run_prepared(*rules_sql(keys, events)):
            if name is not None:
                self.stored[tenant, name, topic, channel][host.key(user)] = bool(enabled)
            elif topic is not None:
                self.muted[tenant, topic].add(host.key(user))
            else:
                self.inactive.add(host.key(user))

    def muting(self, event: Any, channel: str) -> list[set[Key]]:
        if not self.muted:
            return []
        scopes, targets = {"", event.tenant_id or ""}, mute_targets(event, [channel])
        return [found for scope in scopes for target in targets if (found := self.muted.get((scope, target)))]

    def why_off(self, user: Key, notification_type: type[BaseType], channel: str, event: Any) -> str | None:
        """Say why a channel is off: "off", "off_for_topic" or "muted". None if it is on."""
        if reason := self.why_switched_off(
            user, notification_type, channel, event.tenant_id or "", event.topic
        ):
            return reason
        muted = is_optional(notification_type, channel) and any(
            user in some for some in self.muting(event, channel)
        )
        return "muted" if muted else None

    def wanting(
        self, keys: set[Key], notification_type: type[BaseType], channel: str, event: Any
    ) -> set[Key]:
        """`why_off` for many users at once. It takes no step for one who has chosen nothing."""
        if not is_optional(notification_type, channel):
            return set(keys)
        tenant = event.tenant_id or ""
        on = set(keys) if self.default(notification_type, channel, tenant) else set()
        for _topic, choices in self.layers(notification_type.name, channel, tenant, event.topic):
            for user in choices.keys() & keys:
                (on.add if choices[user] else on.discard)(user)
        for muted in self.muting(event, channel):
            on -= on & muted
        return on


class Send(Protocol):
    @property
    def notification_type(self) -> type[BaseType]: ...
    @property
    def event(self) -> Any: ...
    @property
    def users(self) -> Collection[Key]: ...


def wanted(sends: Sequence[Send]) -> list[dict[str, set[Key]]]:
    """For each send and each channel of its type, those of its users who are active and have the channel on."""
    everyone = sends[0].users if len(sends) == 1 else sorted({user for send in sends for user in send.users})
    switches = Switches(everyone, [send.event for send in sends])
    found = []
    for send in sends:
        active, declared = set(send.users), send.notification_type
        active -= active & switches.inactive
        found.append(
            {name: switches.wanting(active, declared, name, send.event) for name in declared.channels}
        )
    return found


def rules_sql(keys: Collection[Key], events: list[Any]) -> tuple[str, list[Any]]:
    """Rows for choices, for defaults, for mutes (with no type) and for inactive users (with nothing else)."""
    channels = conf.channel_names()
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
    columns = "user_id, tenant, type, topic, channel, enabled"
    text = f"""SELECT {columns} FROM belfry_preference WHERE {of_type} AND {of_topic} AND {of_tenant} AND {owners}
        UNION ALL SELECT user_id, tenant, NULL, target, NULL, NULL FROM belfry_mute
        WHERE EXISTS (SELECT 1 FROM belfry_mute WHERE {anyone_mutes})
        AND {of_target} AND {owners} AND (until IS NULL OR until > %s)
        UNION ALL SELECT user_id, NULL, NULL, NULL, NULL, NULL FROM {given} k
        WHERE NOT EXISTS (SELECT 1 FROM ({active}) active WHERE belfry_user = k.user_id)"""
    params = [*names, *topics, *scopes, packed, *target_params, *target_params, packed, timezone.now()]
    params += [listed, *active_params]
    if tenants:
        of_tenant, scopes = one_of("tenant", tenants)
        text += f""" UNION ALL SELECT {columns} FROM belfry_preference
            WHERE user_id IS NULL AND {of_tenant} AND {of_type}"""
        params += [*scopes, *names]
    return text, params


def one_of(column: str, values: Collection[str], for_users: int = 0) -> tuple[str, list[Any]]:
    """`column IN values`, in a statement that also names this many users."""
    # An index is probed for each pair of user and value. Where those are many, an expression keeps it off.
    if len(values) > 2 and len(values) * for_users > 1_000:
        column = f"({column} || '')"
    if len(values) <= 12:
        return f"{column} IN ({', '.join(['%s'] * len(values))})", list(values)
    where, packed = sql.among(column, values, "text")
    return where, [packed]

"""Keeps each recipient within `per_recipient`: no 60 minutes hold more messages than that.

A recipient has that many numbered places, and a message occupies one for an hour. Two workers cannot take the same
place, so no lock is needed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import count

from django.db.models import Q
from django.utils import timezone

from notifications import conf
from notifications.db import sql
from notifications.delivery import addresses
from notifications.delivery.channels.base import Channel
from notifications.delivery.envelopes import Envelope
from notifications.delivery.messages import Due, Facts, Group
from notifications.models import Delivery, Reason, RecentMessage
from notifications.types import ids

HOUR = timedelta(hours=1)
LOOK_AGAIN_AFTER = timedelta(minutes=1)  # a refund. Not at once, since each look reads all that is held.


def limit_of(channel: str, channel_class: type[Channel]) -> int | None:
    return conf.setting("LIMITS").get(channel, {}).get("per_recipient", channel_class.per_recipient)


class Limit:
    """Applies the limit to the messages of one claim."""

    def __init__(self, groups: dict[Group, list[Due]], facts: Facts) -> None:
        self.groups, self.now = groups, facts.now
        self.limit = limit_of(facts.channel, facts.channel_class) or 0
        self.recipients = {
            group: ids.fingerprint(
                facts.channel, group.user, group.device, group.address, facts.is_urgent(first)
            )
            for group, (first, *_) in groups.items()
            if self.limit and not first.purpose
        }
        self.taken = defaultdict[int, dict[int, datetime]](dict)  # when each recipient's places were taken
        if self.recipients:
            theirs, packed = sql.among("recipient", set(self.recipients.values()), "bigint")
            for recipient, number, at in sql.run(
                f"SELECT recipient, number, at FROM belfry_recent_message WHERE {theirs}", [packed]
            ):
                if sql.moment(at) > self.now - HOUR:
                    self.taken[recipient][number] = sql.moment(at)

    def over(self) -> dict[Group, datetime]:
        """Find the messages that must wait, each with the time at which its recipient next has a free place."""
        by_recipient, held = defaultdict(list), dict[Group, datetime]()
        for group, recipient in self.recipients.items():
            by_recipient[recipient].append(group)
        for recipient, messages in by_recipient.items():
            times = sorted(self.taken[recipient].values())
            if len(messages) > (free := max(0, self.limit - len(times))):
                until = [*times, *[self.now] * free][-self.limit] + HOUR
                held |= dict.fromkeys(self.in_turn(messages)[free:], until)
        return held

    def in_turn(self, messages: list[Group]) -> list[Group]:
        """Put the flows with the fewest messages first, so that a flood of one type starves no other."""
        sizes = Counter(self.groups[group][0].flow for group in messages)
        return sorted(
            messages, key=lambda group: (sizes[self.groups[group][0].flow], self.groups[group][0].id)
        )

    def count(self, leaving: Iterable[Group]) -> dict[Group, int | None]:
        """Take a place for each message that needs one. Gives those that may go, with the id of their row."""
        counted, wanted = dict[Group, int | None](), dict[tuple[int, int], Group]()
        for group in leaving:
            if (recipient := self.recipients.get(group)) is None:
                counted[group] = None
            else:
                number = next(one for one in count() if one not in self.taken[recipient])
                self.taken[recipient][number], wanted[recipient, number] = self.now, group
        if wanted:
            given, params = sql.table(wanted, recipient="bigint", number="integer")
            # In ascending order, so that two workers never wait for each other.
            rows = sql.run(
                f"""INSERT INTO belfry_recent_message AS m (recipient, number, at)
                    SELECT recipient, number, %s FROM {given} k WHERE TRUE ORDER BY recipient, number
                    ON CONFLICT (recipient, number) DO UPDATE SET at = excluded.at WHERE m.at <= %s
                    RETURNING id, recipient, number""",
                [self.now, *params, self.now - HOUR],
            )
            counted |= {wanted[recipient, number]: id for id, recipient, number in rows}
        return counted


def refund(finished: list[Envelope]) -> None:
    """Free the places of the messages that surely did not arrive, for themselves or for what they have held back."""
    if not (unsent := [one for one in finished if one.counted_as and not one.may_have_arrived]):
        return
    RecentMessage.objects.filter(sql.Among("id", [one.counted_as for one in unsent])).delete()
    if failed := [one for one in unsent if one.error]:
        soon, channel = timezone.now() + LOOK_AGAIN_AFTER, failed[0].channel
        bare = {addresses.key_of(channel, str(one.group.address)) for one in failed if one.group.user is None}
        theirs = Q(sql.Among("user", {one.group.user for one in failed} - {None})) | Q(
            sql.Among("address_key", bare)
        )
        held = Q(reason=Reason.PER_RECIPIENT, finished_at=None, leased_until=None, due_at__gt=soon)
        Delivery.objects.filter(theirs, held, channel=channel).update(due_at=soon)


def prune() -> bool:
    """Delete a chunk of the places that are free again. Says whether there may be more."""
    old = f"SELECT id FROM belfry_recent_message WHERE at <= %s LIMIT {conf.chunk_size():d}"
    where = sql.in_query("id", f"{old} {sql.for_update(skip_busy=True)}")
    deleted = sql.update(f"DELETE FROM belfry_recent_message WHERE {where}", [timezone.now() - HOUR])
    return deleted == conf.chunk_size()

"""Says what became of one notification on each channel. Where the outbox has no row, it works out why not.

It does not render the notification, so that the admin can ask about any notification.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.urls import reverse
from django.utils import formats, timezone
from django.utils.translation import gettext as _

from notifications import conf
from notifications.db import sql
from notifications.db.host import Key
from notifications.delivery import addresses, lanes, outbox
from notifications.delivery.channels.base import Channel, channels_without_users, find_channel
from notifications.delivery.messages import Facts, load_due
from notifications.inbox import reading
from notifications.models import Delivery, Reason, State
from notifications.preferences import settings, switches, timing
from notifications.types import registry
from notifications.types.items import Explanation, Status

STATUSES: dict[int, Status] = {
    Delivery.State.SENT: "sent",
    Delivery.State.DROPPED: "not_sent",
    Delivery.State.FAILED: "failed",
}
DELAYS = (Reason.QUEUED, *outbox.DELAYS)

# The part of the preferences page that would change each outcome.
ANCHORS: dict[str, str] = {
    **dict.fromkeys([Reason.OFF, Reason.OFF_FOR_TOPIC, Reason.OFF_THEN], "type-{type}"),
    **dict.fromkeys([Reason.DIGEST, Reason.QUIET_HOURS], "settings"),
    **dict.fromkeys([Reason.NO_DEVICE, Reason.DEVICE_REMOVED, Reason.DEVICE_GONE], "devices"),
    Reason.MUTED: "mutes",
    Reason.ADDRESS_GONE: "addresses",
}


def explain(user: Any, scope: reading.Scope, id: object) -> list[Explanation]:
    return list(Explainer(user, scope.user, reading.find(scope, id)).explanations())


class Explainer:
    def __init__(self, user: Any, key: Key, notification: reading.Row) -> None:
        self.user, self.key, self.notification, self.now = user, key, notification, timezone.now()
        self.arrived_at = sql.moment(notification.created_at)
        self.declared = registry.declared.get(notification.type)
        self.settings = settings.of(key)
        self.switches = switches.Switches([key], [notification], conf.channel_names())

    def explanations(self) -> Iterator[Explanation]:
        notification = self.notification
        if notification.state != State.HIDDEN:
            yield self.say("inbox", "sent", "sent", self.arrived_at)
        else:
            yield self.say("inbox", "not_sent", self.switched_off("inbox") or Reason.OFF_THEN)

        rows = Delivery.objects.filter(user=self.key, slot=notification.slot, born=notification.born)
        # A notification that resurfaced went out more than once. The last time is the one that is asked about.
        latest = {(row.channel, row.device_id, row.address): row for row in rows.order_by("pk")}.values()
        named, left_out = [*self.offered(), *(row.channel for row in latest)], channels_without_users()
        for channel in dict.fromkeys(name for name in named if name not in left_out):
            of_channel = [row for row in latest if row.channel == channel]
            dropped = self.why_dropped(channel, of_channel)
            yield from (self.of_delivery(row, dropped.get(row.pk)) for row in of_channel)
            if not of_channel and channel != "inbox":
                yield self.say(channel, "not_sent", self.why_none(channel))

    def offered(self) -> Iterator[str]:
        """Name the channels that the type uses for this notification."""
        if declared := self.declared:
            payload = self.notification.payload
            yield from (name for name in declared.channels if outbox.uses_channel(declared, name, payload))

    def of_delivery(self, row: Delivery, stopped: str | None) -> Explanation:
        """Say how a delivery ended, or what a worker will do with it and when."""
        if row.due_at is None:
            reason = "sent" if row.state == Delivery.State.SENT else row.reason
            return self.say(row.channel, STATUSES[row.state], reason, row.finished_at, row)
        if row.state == Delivery.State.SENDING or self.declared is None:
            return self.say(row.channel, "waiting", Reason.QUEUED, None, row)
        if stopped:
            return self.say(row.channel, "not_sent", stopped, None, row)
        fault = row.reason if row.reason not in DELAYS else ""
        earliest = max(self.now, row.due_at) if fault else self.now
        digests = (find_channel(row.channel) or Channel).digests
        at, delay = timing.not_before(
            self.declared, row.channel, self.settings, row.created_at, earliest, digests=digests
        )
        paused = lanes.lane_or_tenant_pause(lanes.load_with_tenants([row.lane]), row.lane, row.tenant)
        if paused and delay == Reason.QUEUED:
            fault, at = paused.reason, max(at, paused.opens_at)
        return self.say(row.channel, "waiting", fault or delay, at, row)

    def why_dropped(self, channel: str, rows: list[Delivery]) -> dict[int, str | None]:
        """Find what a worker would drop each waiting delivery for, if it looked now."""
        if not (waiting := [row.pk for row in rows if row.state == Delivery.State.WAITING]):
            return {}
        # A snooze may well be over by the time that they are due.
        awake: dict[str, Any] = {"state": State.UNREAD, "read_at": None}
        batch = [due._replace(**awake) if due.state == State.SNOOZED else due for due in load_due(waiting)]
        facts = Facts(channel, find_channel(channel) or Channel, batch, self.now)
        return {due.id: facts.why_drop(due) for due in batch}

    def why_none(self, channel: str) -> str:
        """Work out why the outbox has no delivery for a channel."""
        if self.arrived_at < self.now - outbox.KEEP_LOG:
            return Reason.FORGOTTEN
        channel_class = find_channel(channel)
        if channel_class is None or not channel_class.is_configured():
            return Reason.NOT_CONFIGURED
        if off := self.switched_off(channel):
            return off
        devices = channel_class.devices()
        if (
            devices is not None
            and not devices.filter(user=self.key, created_at__lte=self.arrived_at).exists()
        ):
            return Reason.NO_DEVICE
        reachable = channel_class.reachable()
        if reachable is not None and not reachable.filter(pk=self.user.pk).exists():
            return Reason.NO_ADDRESS
        return Reason.OFF_THEN

    def switched_off(self, channel: str) -> str | None:
        if self.declared is None:
            return None
        return self.switches.off({self.key}, self.declared, channel, self.notification).get(self.key)

    def is_channel_muted(self, channel: str) -> bool:
        scopes = ("", self.notification.tenant_id or "")
        return any(self.switches.muted.get((scope, f"channel:{channel}")) for scope in scopes)

    def say(
        self, channel: str, status: Status, why: str, at: datetime | None = None, row: Delivery | None = None
    ) -> Explanation:
        if why == Reason.NO_ADDRESS and (find_channel(channel) or Channel).awaits_confirmation(self.user):
            why = Reason.UNCONFIRMED
        anchor = ANCHORS.get(why, "").format(type=self.notification.type)
        text = self.words(channel, status, why, at)
        if why == Reason.MUTED and self.is_channel_muted(channel):
            anchor, text = "channels", _("This channel is switched off or paused.")
        if why == Reason.ADDRESS_GONE and not any(
            one.channel == channel for one in addresses.gone_for(self.user)
        ):
            anchor = ""  # It has been restored or replaced since.
        if row and row.detail and why in (Reason.REFUSED, Reason.ADDRESS_GONE):
            text += f" ({row.detail})"
        return Explanation(
            channel=channel,
            device=(row.label if row else None) or None,
            status=status,
            reason=f"{channel}_after" if why == Reason.EMAIL_AFTER else str(why),
            text=text,
            at=at,
            attempts=row.attempts if row else 0,
            link=f"{reverse('notifications:preferences')}#{anchor}" if anchor else None,
        )

    def words(self, channel: str, status: Status, reason: str, at: datetime | None) -> str:
        local = at.astimezone(self.settings.zone_for_pages) if at else None
        time = f"{formats.date_format(local, 'DATETIME_FORMAT')} ({local.tzname()})" if local else ""
        if status == "sent":
            return (_("Arrived on {time}.") if channel == "inbox" else _("Sent on {time}.")).format(time=time)
        why = str(Reason(reason).label)
        if status != "waiting" or reason == Reason.QUEUED:
            return why
        then = _("{why} It is due on {time}.") if reason in DELAYS else _("{why} The next try is on {time}.")
        return then.format(why=why, time=time)

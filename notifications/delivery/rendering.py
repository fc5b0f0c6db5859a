"""Runs the host's code that claimed messages need: `members`, `addresses`, `should_deliver`, `render` and templates.

A notification for which that code raises waits, and the rest go.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

from notifications.db import host
from notifications.delivery import addresses, logins
from notifications.delivery.channels.base import (
    Channel,
    DeliveryError,
    Dropped,
    Undeliverable,
    make_channel,
)
from notifications.delivery.envelopes import Envelope, Target
from notifications.delivery.messages import Due
from notifications.models import Device, Reason
from notifications.types import logs

logger = logging.getLogger("notifications")

# For one stage of a batch. The rest goes back, so that slow code keeps no urgent message waiting.
MAX_SECONDS = 1.0


def has_hung(envelope: Envelope) -> bool:
    """Say whether the task's time is over. An error is then the runner's timeout, and must end the task as a crash."""
    return time.monotonic() > envelope.message.deadline


class Renderer:
    """Takes one channel's envelopes through the stages. What needs a query is read once for them all."""

    def __init__(self, envelopes: list[Envelope], raised: list[Exception]) -> None:
        self.envelopes, self.raised = envelopes, raised
        self.members = cache(self.read_members)

    def run(self) -> list[Envelope]:
        """Return the envelopes that are ready to go. The others have an error or targets, or go back untried."""
        for stage in (self.find_address, self.check_address, self.render):
            self.envelopes = self.passing(stage)
        return self.envelopes

    def passing(self, stage: Callable[[Envelope], None]) -> list[Envelope]:
        passed, until = [], time.monotonic() + MAX_SECONDS
        for envelope in self.envelopes:
            try:
                stage(envelope)
            except DeliveryError as error:
                envelope.error = error
            except (Exception, SystemExit) as error:
                if has_hung(envelope):
                    raise
                envelope.error = logged(error, envelope)
            if envelope.has_due_items and not (envelope.error or envelope.targets):
                passed.append(envelope)
            if time.monotonic() > until:
                break
        return passed

    @cached_property
    def channel(self) -> Channel:
        return make_channel(self.envelopes[0].channel)

    def read_members(self, tenant_id: str) -> set[host.Key] | None:
        keys = {envelope.group.user for envelope in self.envelopes if envelope.group.tenant == tenant_id}
        return host.members(tenant_id, keys - {None})

    @cached_property
    def blocked(self) -> addresses.Blocked:
        return addresses.Blocked({envelope.message.address_key for envelope in self.envelopes} - {None})

    @cached_property
    def signed_out(self) -> set[Device]:
        devices = {envelope.message.device for envelope in self.envelopes if envelope.message.device}
        return logins.signed_out(devices, {envelope.key: envelope.user for envelope in self.envelopes})

    def find_address(self, envelope: Envelope) -> None:
        message, channel, tenant_id = envelope.message, self.channel, envelope.group.tenant
        if tenant_id is not None:
            if (members := self.members(tenant_id)) is None:
                raise Dropped(code=Reason.RETRACTED)  # The tenant has been deleted.
            if envelope.user is not None and envelope.key not in members:
                raise Dropped(code=Reason.NOT_MEMBER)
        if envelope.user is not None and not message.device:
            found = addresses.of_user(channel, envelope.user)
            if not found or (message.address and message.address not in found):
                raise Dropped(code=Reason.NO_ADDRESS)
            if message.address is None and found != {None: None}:
                lanes = {one: addresses.lane_of(channel, one, valid=not found[one]) for one in found if one}
                if list(lanes.values()) != [envelope.lane]:
                    envelope.targets = [Target(one, lane, channel.redact(one)) for one, lane in lanes.items()]
                    return
                [message.address] = lanes
            if mistake := found[message.address]:
                raise Undeliverable(mistake)
        if message.address is not None:
            message.address_key = addresses.key_of(envelope.channel, message.address)

    def check_address(self, envelope: Envelope) -> None:
        if envelope.message.address_key is not None:
            self.blocked.check(envelope)
        elif envelope.message.device in self.signed_out:
            raise Dropped(code=Reason.SIGNED_OUT)

    def render(self, envelope: Envelope) -> None:
        render(envelope, self.channel, self.raised)


def render(envelope: Envelope, channel: Channel, raised: list[Exception]) -> None:
    """Fill in an envelope's message, or raise `Dropped` if nothing is left of it.

    Errors in asking a `should_deliver` are also added to `raised`, for a host's tests.
    """
    with envelope.recipient_locale():
        envelope.leave_out(ask_types(envelope, raised))
        while envelope.has_due_items and (error := try_to_render(envelope, channel)):
            envelope.leave_out(
                find_faults(envelope, channel) or dict.fromkeys(envelope.deliveries, logged(error, envelope))
            )
    for due, fault in envelope.left_out.items():
        if due.in_doubt and not isinstance(fault, Dropped):
            # The message may have arrived, so it must be repeated whole and under its id.
            envelope.leave_out(dict.fromkeys(envelope.deliveries, fault))
    if not envelope.deliveries:
        raise Dropped


def ask_types(envelope: Envelope, raised: list[Exception]) -> dict[Due, DeliveryError]:
    """Find the deliveries that a `should_deliver` turns down, or cannot answer for."""
    batch, outcomes = envelope.batch, dict[Due, DeliveryError]()
    for due in filter(batch.is_asked_about, envelope.deliveries):
        notification_type = batch.facts.type_of(due)
        assert notification_type
        try:
            if not notification_type().should_deliver(envelope.user, batch.item(due)):
                outcomes[due] = Dropped()
        except Exception as error:
            raised.append(error)
            outcomes[due] = logged(error, envelope, due)
    return outcomes


def try_to_render(envelope: Envelope, channel: Channel) -> Exception | None:
    """Return what the host's code raises by mistake. A `DeliveryError` is the outcome of the whole message."""
    try:
        envelope.batch.fill(envelope)
        envelope.message.prepared = channel.prepare(envelope.user, envelope.message)
    except DeliveryError:
        raise
    except Exception as error:
        if has_hung(envelope):
            raise
        return error
    return None


def find_faults(envelope: Envelope, channel: Channel) -> dict[Due, DeliveryError]:
    """Render each notification alone, and then each bundle, since an error does not say which one it is about."""
    batch, members = envelope.batch, envelope.deliveries
    shown, by_notification, by_line = batch.rendered(members), defaultdict(list), defaultdict(list)
    for due in members:
        by_notification[due.slot, due.born].append(due)
        by_line[due.line].append(due)
    singles = [by_notification[due.slot, due.born] for due in shown]
    bundles = [by_line[line] for line in {due.bundle for due in shown if due.bundle}]
    for parts in (singles, bundles):
        faults: dict[Due, DeliveryError] = {}
        for part in (part for part in parts if len(part) < len(members)):
            alone = replace(envelope, deliveries=part, message=replace(envelope.message))
            if error := try_to_render(alone, channel):
                faults |= dict.fromkeys(part, logged(error, alone))
        if faults:
            return faults
    return {}


def logged(error: BaseException, envelope: Envelope, only: Due | None = None) -> DeliveryError:
    logs.note_private(error, *envelope.private(only))
    logger.error("A delivery failed.", exc_info=error)
    return DeliveryError(logs.describe(error))

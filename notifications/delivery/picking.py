"""Chooses which of a lane's ready deliveries to claim.

Flows that are not paused share the room. From the flows under a pause, only two kinds of message are taken:

- A probe, each time that the pause runs out. `blame.weigh_probe` decides what its answer shows.
- In a pause by refusals, exempt messages, which do not wait for that. They are new, and either urgent or of a tenant
  that has not been refused. If one is accepted the pause ends, and if it is refused it waits with the rest.
"""

import random
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from django.utils import timezone

from notifications.db import sql
from notifications.delivery import lanes
from notifications.delivery.lanes import Scope
from notifications.models import Delivery, Lane
from notifications.work.backlog import Flow, share
from notifications.work.leases import READY, Pick, select

MAX_EXEMPT = 10  # in one claim, under one pause
MAX_REFUSED_FLOWS = 100  # that a pause remembers
NEVER_FAILED = "tried_at IS NULL"  # the column of `first_failed_at`


class Choice(NamedTuple):
    flow: Flow  # whose turn this uses
    pick: Pick
    kind: Literal["share", "probe", "exempt"] = "share"


class Picked:
    """What some choices ask of a claim.

    A claim also takes their users' other due deliveries, which must not pass a pause in their place. So probes and
    exempt messages are found first, and known by their ids.
    """

    def __init__(self, choices: list[Choice]) -> None:
        self.probes = find([choice.pick for choice in choices if choice.kind == "probe"])
        self.exempt = find([choice.pick for choice in choices if choice.kind == "exempt"])
        self.picks = [choice.pick for choice in choices if choice.kind == "share"]
        if ids := self.probes | self.exempt:
            where, packed = sql.among("id", ids, "bigint")
            self.picks.append(Pick(where, [packed], len(ids)))

    def may_pass(self, pause: Lane, ids: Collection[int], now: datetime) -> bool:
        """Say whether the message with these deliveries may go. Another worker may have taken the probe meanwhile."""
        return not self.exempt.isdisjoint(ids) or (pause.opens_at <= now and not self.probes.isdisjoint(ids))


def find(picks: list[Pick]) -> set[int]:
    return {id for (id,) in sql.run(*select(Delivery, picks))} if picks else set()


def choose(room: int, flows: list[Flow], rows: dict[Scope, Lane]) -> list[Choice]:
    """Choose what to claim from one lane's flows, which are in the order of their turns."""
    by_pause = defaultdict(list)
    for flow in flows:
        by_pause[lanes.lane_or_tenant_pause(rows, flow.lane, flow.tenant)].append(flow)
    shares = [Choice(flow, flow.pick(count)) for flow, count in share(room, by_pause.pop(None, [])).items()]
    under_pauses = (choose_under_pause(pause, held) for pause, held in by_pause.items() if pause)
    return [*filter(None, under_pauses), *shares]


def choose_under_pause(pause: Lane, flows: list[Flow]) -> Choice | None:
    if pause.opens_at <= timezone.now():
        return choose_probe(pause, flows)
    return choose_exempt(pause, flows) if pause.paused_by_refusals else None


def choose_probe(pause: Lane, flows: list[Flow]) -> Choice:
    """Choose a message of the flow that was refused longest ago, if possible to a recipient who has not been.

    Flows and recipients get equal chances, however long their queues, or a refused backlog would take every probe.
    """
    last_refused = {number: place for place, (number, _tenant) in enumerate(pause.refused_flows or ())}
    flow = min(flows, key=lambda one: (last_refused.get(one.number, -1), random.random()))
    of_one_recipient = f"""SELECT coalesce(min(id) FILTER (WHERE {NEVER_FAILED}), min(id)) FROM belfry_delivery
                           WHERE {READY} AND lane = %s AND flow = %s GROUP BY user_id, device_id, address_key
                           ORDER BY count(*) FILTER (WHERE NOT ({NEVER_FAILED})) > 0, random() LIMIT 1"""
    return Choice(flow, Pick(f"id = ({of_one_recipient})", [flow.lane, flow.number], 1), "probe")


def choose_exempt(pause: Lane, flows: list[Flow]) -> Choice | None:
    refused = pause.refused_flows or []
    untried_tenants = {flow.tenant for flow in flows} - {tenant for _number, tenant in refused}
    if len(refused) == MAX_REFUSED_FLOWS:
        untried_tenants.clear()  # Those that the pause has had to forget would be tried again and again.
    if not (exempt := [flow for flow in flows if flow.urgent or flow.tenant in untried_tenants]):
        return None
    numbers = ", ".join(f"{flow.number:d}" for flow in exempt)
    # New is what was queued, or has come due, since the pause began.
    new = f"lane = %s AND flow IN ({numbers}) AND {NEVER_FAILED} AND (id > %s OR due_at > %s)"
    params = [exempt[0].lane, pause.last_id_before_pause, pause.paused_since]
    return Choice(exempt[0], Pick(new, params, MAX_EXEMPT), "exempt")


def note_refused(pause: Lane, flow: int, tenant: str | None) -> None:
    """Put a flow last in line for a pause's probes, and end the exemption of its tenant."""
    others = [pair for pair in pause.refused_flows or () if pair[0] != flow]
    pause.refused_flows = [*others, [flow, tenant]][-MAX_REFUSED_FLOWS:]

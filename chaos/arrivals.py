"""Compares what the mail server, the push services and the other receivers accepted with what was due and logged."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from email import message_from_bytes, policy
from itertools import pairwise
from typing import Any

from chaos.journal import Expected
from chaos.report import Report
from chaos.stack import Stack

MARK = re.compile(r"(?<![\w-])s\d+m\d+(?![\w-])")
RECORDING_SECONDS = 3  # within which a worker must have recorded that a message was accepted
IN_FLIGHT_SECONDS = 1  # for which a service may still accept what was sent before a kill
SENT, FAILED = 2, 4  # stored states of a delivery

Due = tuple[str, str, str]  # a channel, an address and a mark


@dataclass
class Arrival:
    channel: str
    service: object
    address: str
    name: str  # by which the receiver can tell a repeat
    text: str
    at: float


def arrivals(stack: Stack) -> Iterator[Arrival]:
    for one in stack.mail.received:
        mail: Any = message_from_bytes(one.content, policy=policy.default)
        text = mail.get_body(["plain"]).get_content()
        yield Arrival("email", stack.mail, one.recipients[0], mail["Message-ID"], text, one.at)
    for one in stack.push_service.accepted:
        shown = json.loads(one.plaintext)["notification"]
        text = f"{shown['title']} {shown.get('body')}"
        yield Arrival("web push", stack.push_service, one.to.endpoint, shown["tag"], text, one.at)
    for one in stack.fcm.accepted:
        message = one.json["message"]
        text = " ".join(message["notification"].values())
        yield Arrival("fcm", stack.fcm, one.to, message["android"]["notification"]["tag"], text, one.at)
    for one in stack.apns.accepted:
        text = " ".join(one.json["aps"].get("alert", {}).values())
        yield Arrival("apns", stack.apns, one.to, one.headers.get("apns-collapse-id"), text, one.at)
    for one in stack.webhooks.accepted:
        address, text = stack.webhooks.url + one.to, one.json["data"]["text"]
        yield Arrival("webhook", stack.webhooks, address, one.headers["webhook-id"], text, one.at)
    for one in stack.sms.accepted:
        yield Arrival("sms", stack.sms, one.to, "", one.form["Body"], one.at)


def all_due(stack: Stack, expected: Expected) -> set[Due]:
    due = {(channel, value, mark) for mark, pairs in expected.addressed.items() for channel, value in pairs}
    for recipients in expected.sends.values():
        for user, [first, *_] in recipients.items():
            if first.type == "alert":
                addresses = {"email": f"{user}@example.com", "web push": stack.browsers[user].endpoint}
                addresses |= {name: tokens[user] for name, tokens in stack.phones.items() if user in tokens}
                due.update((channel, address, first.mark) for channel, address in addresses.items())
    return due


def is_explained(stack: Stack, first: Arrival, second: Arrival, recording: float) -> bool:
    """Say whether a fault kept the sender from learning, or from recording, that the first copy was accepted."""
    for window in stack.lost_answers:
        unrecorded = recording if window.service is None else 0
        if (
            window.service in (None, first.service)
            and window.start - unrecorded <= first.at <= window.end + IN_FLIGHT_SECONDS
            and window.start <= second.at
        ):
            return True
    return False


def check_log(stack: Stack, audited: set[Due], arrived: set[Due], report: Report) -> None:
    """Check that each of these is logged once: as sent if it arrived, and else as failed, in the server's words.

    Each has a mark and a channel to itself, since the log need not keep the address.
    """
    logged = defaultdict(list)
    for payload, channel, state, detail in stack.query(
        """SELECT e.payload, d.channel, d.state, d.detail FROM belfry_delivery d
            JOIN belfry_event e ON e.id = d.event_id WHERE e.type = 'outside'"""
    ):
        logged[channel, json.loads(payload)["mark"]].append((state, detail))
    for channel, address, mark in audited:
        report.counts["log entries checked"] += 1
        entries, has_arrived = logged[channel, mark], (channel, address, mark) in arrived
        is_true = [state for state, _ in entries] == [SENT if has_arrived else FAILED]
        if not is_true or (mark in stack.refused and not has_arrived and "5.7.1" not in entries[0][1]):
            fate = "arrived" if has_arrived else "did not arrive"
            report.violation("false log", f"{mark} by {channel} {fate}, and is logged as {entries}")


def check(stack: Stack, expected: Expected, report: Report) -> None:
    # On SQLite a worker waits for the one write lock, as the host's requests do.
    recording = RECORDING_SECONDS + (0 if stack.postgres else report.longest.get("host request", 0))
    copies: dict[Due, list[Arrival]] = defaultdict(list)
    for arrival in arrivals(stack):
        marks = set(MARK.findall(arrival.text))
        if len({expected.tenants.get(mark) for mark in marks}) > 1:
            report.violation("tenants mixed", f"{sorted(marks)} by {arrival.channel}")
        for mark in marks:
            copies[arrival.channel, arrival.address, mark].append(arrival)
    due = all_due(stack, expected)
    for channel, _, _ in due:
        report.counts[f"due by {channel}"] += 1
    for channel, address, mark in due - copies.keys():
        if mark not in stack.refused:
            report.violation("not delivered", f"{mark} to {address[-20:]} by {channel}")
    check_log(stack, {one for one in due if one[2] in stack.audited}, set(copies), report)
    for (channel, address, mark), some in copies.items():
        what = f"{mark} to {address[-20:]} by {channel}"
        report.counts["repeats"] += len(some) - 1
        if (channel, address, mark) not in due:
            report.violation("not due" if mark in expected.marks else "never committed", what)
        if channel == "sms" and len(some) > 1:
            report.violation("SMS repeated", what)
        if len({copy.name for copy in some}) > 1:
            report.violation("repeat renamed", what)
        for first, second in pairwise(some):
            if not is_explained(stack, first, second, recording):
                when = time.strftime("%X", time.localtime(time.time() - time.monotonic() + first.at))
                faults = [
                    one.start - first.at for one in stack.lost_answers if first.at < one.start < second.at
                ]
                between = f", with a fault after {min(faults):.1f} s" if faults else ""
                report.violation(
                    "unexplained repeat", f"{what}, at {when} and {second.at - first.at:.1f} s later{between}"
                )

"""Compares the journal with the stored rows, and with what the clients and the services saw."""

import json
import re
from collections import Counter, defaultdict
from typing import Any

from chaos.clients import Client, Poller
from chaos.journal import Expected, allowed_marks
from chaos.report import Report
from chaos.stack import Stack

UNREAD, ARCHIVED = 0, 2  # The stored states from the one to the other are those that a user sees.
MARK = re.compile(r"^s\d+m\d+(?=\s*$)", re.MULTILINE)
PERSONAL_TABLES = ("inbox", "notification", "bundle", "device", "delivery", "preference", "settings")


class Checker:
    def __init__(self, stack: Stack, clients: list[Client], report: Report) -> None:
        self.stack, self.clients, self.report = stack, clients, report
        self.violation = report.violation
        self.expected = Expected(stack)
        self.readers = {client.user: client for client in clients if isinstance(client, Poller)}

    def check(self, lists: dict[int, dict[str, Any]]) -> None:
        """`lists` are the readers' inboxes, fresh from the API."""
        self.inboxes()
        self.erasure()
        self.reading(lists)
        self.convergence(lists)
        self.deliveries("push", self.pushes())
        self.deliveries("mail", self.mails())
        for kind, error in self.stack.query("SELECT kind, error FROM belfry_job WHERE due_at IS NULL"):
            self.violation("gave up", f"{kind}: {error}")
        if self.stack.postgres and "deadlock detected" in self.stack.postgres.output:
            self.violation("deadlock", "PostgreSQL logged one")

    def inboxes(self) -> None:
        events = {
            id: json.loads(text) for id, text in self.stack.query("SELECT id, payload FROM belfry_event")
        }
        self.no_phantoms("an event", {event["mark"] for event in events.values()})
        held: dict[tuple[str, int], list[str]] = defaultdict(list)
        unread: Counter[int] = Counter()
        rows = self.stack.query(
            f"SELECT user_id, event_id, state FROM belfry_notification WHERE state <= {ARCHIVED}"
        )
        for user, id, state in rows:
            event = events.get(id, {"story": "a missing event", "mark": ""})
            held[event["story"], user].append(event["mark"])
            unread[user] += state == UNREAD
        self.report.counts["notifications"] = len(rows)

        counts = dict(self.stack.query("SELECT user_id, unread_count FROM belfry_inbox"))
        for user in counts.keys() | unread.keys():
            if counts.get(user) != unread[user]:
                self.violation("wrong count", f"user {user} has {counts.get(user)} for {unread[user]} unread")

        read, deleted = self.tried("read"), self.tried("delete")
        for story, recipients in self.expected.sends.items():
            for user, sends in recipients.items():
                marks, place = held.pop((story, user), []), (story, user)
                if len(marks) > 1:
                    self.violation("duplicate", f"user {user} holds {marks}")
                elif not marks and place not in deleted:
                    self.violation("lost", f"user {user} lacks {sends[-1].mark}")
                elif marks and marks[0] not in allowed_marks(sends, maybe_read=place in read):
                    self.violation("stale", f"user {user} holds {marks[0]} after {[s.mark for s in sends]}")
        for story, user in held:
            self.violation("not withdrawn", f"user {user} holds {story}")

    def tried(self, effect: str) -> set[tuple[str, int]]:
        return {(story, user) for user, reader in self.readers.items() for _, story in reader.tried[effect]}

    def no_phantoms(self, where: str, marks: set[str]) -> None:
        for mark in marks - self.expected.marks:
            self.violation("never committed", f"{mark} is in {where}")

    def erasure(self) -> None:
        self.report.counts["users deleted"] = len(self.expected.deleted)
        places = [(table, "user_id") for table in PERSONAL_TABLES] + [("event", "actor_id")]
        for table, column in places:
            found = {
                int(user)
                for (user,) in self.stack.query(f"SELECT DISTINCT {column} FROM belfry_{table}")
                if user
            }
            for user in found & self.expected.deleted:
                self.violation("not erased", f"user {user} is in belfry_{table}")

    def reading(self, lists: dict[int, dict[str, Any]]) -> None:
        for user, reader in self.readers.items():
            for id, item in lists[user].items():
                named = id, item["payload"].get("story")
                if item["read_at"] and named not in reader.tried["read"]:
                    self.violation("read by nobody", f"{item['text']} of user {user}")
                undone = named in reader.confirmed["delete"] or (
                    named in reader.confirmed["read"] and not item["read_at"]
                )
                # Otherwise it may have been away, retracted, when the reader's request came.
                if undone and named[1] not in self.expected.unsettled:
                    self.violation("read or delete undone", f"{item['text']} of user {user}")

    def convergence(self, lists: dict[int, dict[str, Any]]) -> None:
        def shown(items: dict[str, Any]) -> set[tuple[object, ...]]:
            return {(id, i["text"], bool(i["read_at"]), i["archived_at"]) for id, i in items.items()}

        for client in self.clients:
            self.no_phantoms(f"the {client}", client.marks)
            listed = lists[client.user]
            unread = sum(not item["read_at"] for item in listed.values())
            if client.count != unread:
                self.violation("not converged", f"{client} counts {client.count} for {unread}")
            if client.items is not None and (odd := shown(client.items) ^ shown(listed)):
                self.violation("not converged", f"{client} differs in {list(odd)[:2]}")

    def pushes(self) -> list[tuple[int, str, str]]:
        shown = [
            (user, message["notification"])
            for user, browser in self.stack.browsers.items()
            for message in browser.messages
        ]
        return [(user, push["tag"], push.get("body", push["title"])) for user, push in shown]

    def mails(self) -> list[tuple[int, str, str]]:
        return [
            (int(mail["To"].partition("@")[0]), mail["Message-ID"], mail.get_body(["plain"]).get_content())
            for mail in self.stack.mail.mails
        ]

    def deliveries(self, channel: str, messages: list[tuple[int, str, str]]) -> None:
        """Each message is its user, the name that a repeat must share, and its text."""
        names = defaultdict(list)
        for user, name, text in messages:
            for mark in MARK.findall(text):
                names[user, mark].append(name)
        due = {
            (user, sends[0].mark)
            for recipients in self.expected.sends.values()
            for user, sends in recipients.items()
            if sends[0].type == "alert"
        }
        self.report.counts[f"due by {channel}"] = len(due)
        self.report.counts[f"repeated by {channel}"] = sum(len(some) > 1 for some in names.values())
        for user, mark in due - names.keys():
            self.violation("not delivered", f"{mark} to user {user} by {channel}")
        for user, mark in names.keys() - due:
            self.violation("never committed", f"{mark} reached user {user} by {channel}")
        for (user, mark), some in names.items():
            if len(set(some)) > 1:
                self.violation("repeat renamed", f"{mark} reached user {user} by {channel} as {some}")

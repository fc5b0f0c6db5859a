"""Compares the journal with the stored rows, and with what the clients and the services saw."""

import json
from collections import Counter, defaultdict
from typing import Any

from chaos import arrivals
from chaos.clients import Client, Poller
from chaos.journal import Expected, allowed_marks
from chaos.load import Load

UNREAD, ARCHIVED = 0, 2  # The stored states from the one to the other are those that a user sees.
PERSONAL_TABLES = ("inbox", "notification", "bundle", "device", "delivery", "preference", "settings", "watch")


class Checker:
    def __init__(self, load: Load, clients: list[Client]) -> None:
        self.stack, self.clients, self.report, self.accepted = load.stack, clients, load.report, load.answers
        self.violation, self.acknowledged = self.report.violation, load.replies
        self.expected = Expected(self.stack)
        self.readers = {client.user: client for client in clients if isinstance(client, Poller)}

    def check(self, lists: dict[int, dict[str, Any]]) -> None:
        """Run every check. `lists` are the readers' inboxes, fresh from the API."""
        self.inboxes()
        self.erasure()
        self.reading(lists)
        self.convergence(lists)
        self.tenants()
        self.answers()
        self.replies()
        arrivals.check(self.stack, self.expected, self.report)
        for kind, error in self.stack.query("SELECT kind, error FROM belfry_job WHERE due_at IS NULL"):
            self.violation("gave up", f"{kind}: {error}")
        if self.stack.postgres and "deadlock detected" in self.stack.postgres.output:
            self.violation("deadlock", "PostgreSQL logged one")

    def inboxes(self) -> None:
        sent = self.stack.query("SELECT id, payload FROM belfry_event WHERE type <> 'reply_notice'")
        events = {id: json.loads(text) for id, text in sent}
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
            never_due = story in self.expected.to_watchers and story not in self.expected.unsettled
            self.violation("wrongly told" if never_due else "not withdrawn", f"user {user} holds {story}")
        self.report.counts["publishes to watchers"] = len(self.expected.to_watchers)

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

    def tenants(self) -> None:
        self.report.counts["tenants deleted"] = len(self.expected.deleted_tenants)
        rows = self.stack.query(
            f"""SELECT n.user_id, e.tenant_id, count(*) FROM belfry_notification n
                JOIN belfry_event e ON e.id = n.event_id WHERE n.state = {UNREAD} AND e.tenant_id <> ''
                GROUP BY 1, 2"""
        )
        stored = self.stack.query(
            "SELECT user_id, tenant, unread_count FROM belfry_tenant_count WHERE unread_count <> 0"
        )
        for user, tenant, _ in set(rows) ^ set(stored):
            self.violation("wrong count", f"user {user} in tenant {tenant}")
        for table, column in (("event", "tenant_id"), ("tenant_count", "tenant"), ("delivery", "tenant")):
            found = {
                tenant for (tenant,) in self.stack.query(f"SELECT DISTINCT {column} FROM belfry_{table}")
            }
            for tenant in found & self.expected.deleted_tenants:
                self.violation("not erased", f"tenant {tenant} is in belfry_{table}")

    def answers(self) -> None:
        """Compare the runs of `act` that committed with the answers that were recorded and accepted."""
        acts = self.stack.query("SELECT story, user_id, action FROM acts")
        self.report.counts["answers"] = len(acts)

        def question(story: str, user: int) -> tuple[str, int]:
            sends = self.expected.sends[story].get(user)
            return story, 0 if sends and sends[0].type == "first_question" else user

        ran = Counter(question(story, user) for story, user, _ in acts)
        accepted = Counter(question(*place) for place in self.accepted.elements())
        for place in ran | accepted:
            if ran[place] != 1 or accepted[place] > 1:
                self.violation("not answered once", f"{place}: {ran[place]} ran, {accepted[place]} accepted")
        for story, _, action in acts:
            if action == "fail":
                self.violation("not answered once", f"a failed act of {story} was committed")
        cards = self.stack.query(
            f"""SELECT e.payload, n.user_id, n.answer_id FROM belfry_notification n
                JOIN belfry_event e ON e.id = n.event_id WHERE e.type LIKE '%question' AND n.state <= {ARCHIVED}"""
        )
        for payload, user, answer in cards:
            if (answer is not None) != ((place := question(json.loads(payload)["story"], user)) in ran):
                self.violation(
                    "not answered once", f"{place}: {ran[place]} ran, and user {user} holds {answer}"
                )

    def replies(self) -> None:
        """Compare the runs of `reply` that committed with the acknowledgements. Each reply has a text of its own."""
        ran = Counter(text for (text,) in self.stack.query("SELECT text FROM comments"))
        self.report.counts["replies"] = ran.total()
        for text in ran.keys() | self.acknowledged.keys():
            outcomes, (word, story, *_) = self.acknowledged.get(text, []), text.split()
            found = f"{text}: {ran[text]} ran, and was answered with {outcomes}"
            if ran[text] > 1 or outcomes.count("accepted") > 1:
                self.violation("reply repeated", found)
            if ran[text] and (word != "Hello" or "refused" in outcomes):
                self.violation("reply not refused", found)
            # A mail that was refused, with an answer that was cut off, is "repeated" too.
            may_be_refused = word != "Hello" or story in self.expected.unsettled
            if not ran[text] and {"ok", "accepted", *([] if may_be_refused else ["repeated"])} & {*outcomes}:
                self.violation("reply lost", found)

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

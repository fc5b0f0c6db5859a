"""Random operations, on the app and on a plain-Python model of the rules, must give the same inboxes."""

from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
import time_machine
from django.db import transaction
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from notifications import ON, Action, AlreadyAnswered, Inbox, retract, watchers
from notifications.models import Notification, State, Watch
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.types.conversations import Discussed, new_issue, new_project
from tests.support.types.engine import Base, Cheered, Finished, Hello, Lapped, Leading, Nag, Started
from tests.support.work import run_due_jobs

DAY = timedelta(days=1)
KINDS = st.sampled_from([Hello, Nag, Cheered, Cheered, Started, Lapped, Leading, Finished])
KEYS = st.sampled_from(["a", "a", "b"])
PERSON = st.sampled_from([0, 1])
TENANTS = [None, "acme", "other"]
TENANT = st.sampled_from([None, *TENANTS])
NUMBER = st.integers(0, 1)
TO = st.sampled_from([[0], [0], [1], [0, 1]])
LASTS = st.sampled_from([None, None, None, 3 * DAY])
ACTIONS = st.sampled_from(
    ["mark_read", "mark_unread", "delete", "archive", "unarchive", "snooze", "undo", "undo"]
)
PICK = st.integers(0, 5)


@dataclass(eq=False)
class Card:
    kind: type
    key: str | None
    content: tuple
    sent_at: datetime
    expires_at: datetime | None
    tenant: str | None
    day: object  # of its bundle, which an update in place keeps
    read: bool = False
    answered: bool = False
    undo: tuple | None = None  # the place, read state and time to go back to
    place: str = "list"  # or archive, snoozed, deleted, retracted
    since: datetime | None = None
    id: object = None  # learned from the app, and then not allowed to change

    def is_in(self, view):
        return view is None or self.tenant in (None, view)

    def withdraw(self, now):
        self.undo = None
        if self.place in ("list", "archive", "snoozed"):
            self.place, self.since = "retracted", now


@dataclass
class Model:
    cards: list = field(default_factory=list)  # newest first

    def shown(self, *places, view=None):
        return [card for card in self.cards if card.place in places and card.is_in(view)]

    def receive(self, new):
        now, kind = new.sent_at, new.kind
        family = kind.priority_group or kind
        same_key = [
            c
            for c in self.cards
            if (c.key, c.tenant) == (new.key, new.tenant) and (c.kind.priority_group or c.kind) == family
        ]
        if not new.key or not same_key:
            return self.put(new, "created")
        [old] = same_key
        expired = old.expires_at and old.expires_at <= now
        if old.place == "retracted" and old.kind is kind and now - old.since <= DAY and not expired:
            new.id, new.read = old.id, old.read and not kind.resurface
            return self.put(new, "created", instead_of=old)
        if expired or old.place == "retracted" or (old.place == "deleted" and now - old.since > 90 * DAY):
            return self.put(new, "created", instead_of=old)
        if old.kind is kind and old.content == new.content:
            return "skipped"
        if old.place == "deleted" and not kind.resurface:
            return "skipped"
        if kind.priority_group:
            if old.read and not kind.resurface:
                return "skipped"
            if kind.priority < old.kind.priority:
                return self.put(new, "replaced", instead_of=old)
            if old.kind is not kind:
                return "skipped"
        if kind.resurface:
            new.id = old.id
            return self.put(new, "updated", instead_of=old)
        old.content, old.sent_at, old.expires_at = new.content, now, new.expires_at
        return "updated"

    def put(self, card, outcome, instead_of=None):
        self.cards = [card, *(other for other in self.cards if other is not instead_of)]
        return outcome

    def sweep(self, now):
        lowest_first = self.shown("snoozed")[::-1]  # The order of those that wake at the same time.
        for card in sorted(lowest_first, key=lambda card: card.since):
            if card.since <= now:
                card.place = "list"
                self.put(card, None, instead_of=card)
        for card in self.shown("list", "archive", "snoozed", "deleted"):
            if card.expires_at and card.expires_at <= now:
                card.withdraw(now)
            elif card.read and card.place == "list" and now - card.sent_at > 90 * DAY:
                self.cards.remove(card)


class Inboxes(RuleBasedStateMachine):
    def __init__(self, users, clock):
        super().__init__()
        self.savepoint = transaction.get_connection().savepoint()
        self.users, self.clock = users, clock
        self.now = datetime(2027, 1, 1, tzinfo=UTC)
        clock.move_to(self.now)
        self.models = [Model(), Model()]
        # For each user and tenant, a client that follows every step, and one that is often away.
        self.clients = defaultdict(lambda: {"version": 0, "items": {}})
        self.ids_seen = set()

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def inbox(self, person, view=None):
        return Inbox(self.users[person], view)

    def expect(self, kind, key, number, to, lasts, tenant):
        """Apply a send to the model. Returns its outcomes and its arguments."""
        expires_at = lasts and self.now + lasts
        card = Card(kind, key, (number, expires_at), self.now, expires_at, tenant, self.now.date())
        outcomes = Counter(self.models[person].receive(replace(card)) for person in to or [0, 1])
        return outcomes, {"key": key, "payload": {"n": number}, "expires_at": expires_at, "tenant": tenant}

    @rule(kind=KINDS, key=KEYS | st.none(), number=NUMBER, to=TO | st.none(), lasts=LASTS, tenant=TENANT)
    def send(self, kind, key, number, to, lasts, tenant):
        if to is None:
            self.wait_and_purge(hours=0)  # Or `run_jobs` would do that after the model has applied the send.
        expected, options = self.expect(kind, key, number, to, lasts, tenant)
        if to is None:
            kind.publish(**options)
            run_jobs()
        else:
            assert +Counter(vars(kind.send([self.users[person] for person in to], **options))) == expected

    @rule(kind=KINDS, sends=st.lists(st.tuples(KEYS | st.none(), NUMBER, TO, LASTS, TENANT), max_size=5))
    def send_many(self, kind, sends):
        expected, rows = Counter(), []
        for key, number, to, lasts, tenant in sends:
            outcomes, options = self.expect(kind, key, number, to, lasts, tenant)
            expected += outcomes
            rows.append({"to": [self.users[person] for person in to], **options})
        assert +Counter(vars(kind.send_many(rows))) == expected

    @rule(person=PERSON, pick=PICK, number=NUMBER, other=KINDS | st.none())
    def send_again(self, person, pick, number, other):
        if cards := self.models[person].cards:
            card = cards[pick % len(cards)]
            self.send(other or card.kind, card.key, number, [person], None, card.tenant)

    @rule(person=PERSON, pick=PICK, everyone=st.booleans())
    def retract(self, person, pick, everyone):
        if keyed := [card for card in self.models[person].cards if card.key]:
            target = keyed[pick % len(keyed)]
            target.kind.retract(
                key=target.key, tenant=target.tenant, to=None if everyone else self.users[person]
            )
            for model in self.models if everyone else [self.models[person]]:
                for card in model.cards:
                    if (card.kind, card.key, card.tenant) == (target.kind, target.key, target.tenant):
                        card.withdraw(self.now)

    @rule(person=PERSON, tenant=st.sampled_from(TENANTS[1:]))
    def leave(self, person, tenant):
        retract(tenant=tenant, to=self.users[person])
        for card in self.models[person].cards:
            if card.tenant == tenant:
                card.withdraw(self.now)

    @rule(person=PERSON, view=TENANT, picks=st.lists(PICK, max_size=3), action=ACTIONS)
    def mark(self, person, view, picks, action):
        cards = self.models[person].cards
        cards = {cards[pick % len(cards)] for pick in picks if cards}
        self.do(action, self.inbox(person, view), cards, [card for card in cards if card.is_in(view)])

    @rule(person=PERSON, pick=PICK, action=st.sampled_from(["mark_read", "delete", "archive", "unarchive"]))
    def mark_bundle(self, person, pick, action):
        model = self.models[person]
        if members := [card for card in model.shown("list", "archive", "snoozed") if card.kind is Cheered]:
            card, *older = members[pick % len(members) :]
            behind = [
                one
                for one in older
                if (one.day, one.tenant, one.place) == (card.day, card.tenant, card.place)
            ]
            self.do(action, self.inbox(person), [card], [card, *behind], bundled=True)

    def do(self, action, inbox, named, covered, **options):
        until = [self.now + DAY] if action == "snooze" else []
        getattr(inbox, action)([card.id for card in named], *until, **options)
        for card in covered:
            before = card.place, card.read, card.since
            match action, card.place:
                case "undo", "deleted" | "archive" if card.undo:
                    (card.place, card.read, card.since), card.undo = card.undo, None
                case _, "deleted" | "retracted":
                    pass
                case "mark_read", "list":
                    card.read = True
                case "mark_unread", _:
                    card.place, card.read = "list", False
                case "delete", _:
                    card.place, card.since, card.undo = "deleted", self.now, before
                case "archive", "list" | "snoozed":
                    card.place, card.read, card.undo = "archive", True, before
                case "unarchive", "archive":
                    card.place = "list"
                case "snooze", _:
                    card.place, card.read, card.since = "snoozed", False, until[0]

    @rule(person=PERSON, pick=PICK)
    def answer(self, person, pick):
        if cards := self.models[person].shown("list", "snoozed"):
            card = cards[pick % len(cards)]
            with pytest.raises(AlreadyAnswered) if card.answered else nullcontext():
                self.inbox(person).act(card.id, "thank")
                card.place, card.read, card.answered = "list", True, True

    @rule(person=PERSON, view=TENANT, clear=st.sampled_from([False, False, False, True]))
    def read_all_or_clear(self, person, view, clear):
        model = self.models[person]
        if clear:
            self.inbox(person, view).clear()
            model.cards = [card for card in model.cards if not card.is_in(view)]
        else:
            self.inbox(person, view).mark_all_read()
            for card in model.shown("list", view=view):
                card.read = True

    @rule(hours=st.sampled_from([1, 25, 24 * 4, 24 * 31, 24 * 91]))
    def wait_and_purge(self, hours):
        self.now += timedelta(hours=hours)
        self.clock.move_to(self.now)
        run_jobs()
        for model in self.models:
            model.sweep(self.now)

    @rule(person=PERSON, view=TENANT)
    def come_back_online(self, person, view):
        self.catch_up(self.inbox(person, view), self.clients[person, view, "away"])

    def catch_up(self, inbox, client):
        changes = inbox.changes(client["version"])
        assert changes.version >= client["version"]
        assert changes.unread_count == inbox.unread_count
        held = inbox.page(limit=100).items + inbox.page(archived=True, snoozed=True, limit=100).items
        client["version"] = changes.version
        if changes.reset:
            client["items"] = {item.id: item for item in held}
        client["items"] |= {item.id: item for item in changes.changed}
        for id in changes.removed:
            client["items"].pop(id, None)
        assert client["items"] == {item.id: item for item in held}

    @invariant()
    def app_agrees_with_model(self):
        for person, model in enumerate(self.models):
            unread = [card for card in model.shown("list") if not card.read]
            assert self.inbox(person).unread_by_tenant() == Counter(
                card.tenant for card in unread if card.tenant
            )
            assert Notification.objects.filter(user=self.users[person], state=State.UNREAD).count() == len(
                unread
            )
            for view in TENANTS[:2]:
                self.compare(self.inbox(person, view), model.shown("list", view=view))
                self.catch_up(self.inbox(person, view), self.clients[person, view])

    def compare(self, inbox, cards):
        page = inbox.page(limit=100)
        assert [
            (i.type, i.tenant and i.tenant.id, i.payload["n"], bool(i.read_at), bool(i.answer))
            for i in page.items
        ] == [(card.kind.name, card.tenant, card.content[0], card.read, card.answered) for card in cards]
        assert page.unread_count == sum(not card.read for card in cards)
        groups = {}
        for item, card in zip(page.items, cards, strict=True):
            assert card.id == item.id or (card.id is None and item.id not in self.ids_seen)
            card.id = item.id
            self.ids_seen.add(item.id)
            groups.setdefault(item.bundle_key or item.id, []).append(item)
        assert [
            (i.id, i.bundle_size, bool(i.read_at)) for i in inbox.page(bundled=True, limit=100).items
        ] == [(group[0].id, len(group), all(i.read_at for i in group)) for group in groups.values()]


@pytest.mark.django_db
def test_app_follows_the_rules_through_any_sequence(monkeypatch):
    monkeypatch.setattr(Base, "actions", [Action("thank", "Thank")])
    users = UserFactory.create_batch(2)
    with time_machine.travel(0, tick=False) as clock:
        run_state_machine_as_test(
            lambda: Inboxes(users, clock),
            settings=settings(
                max_examples=25, stateful_step_count=35, derandomize=True, phases=[Phase.generate]
            ),
        )


# Watches

WATCHER = st.sampled_from([0, 0, 1, 2])
THING = st.sampled_from(["project", "project", "issue", "issue", "other issue"])
ISSUE = st.sampled_from(["issue", "issue", "other issue"])
CHOICE = st.sampled_from(["watch", "automatic", "unwatch"])


@dataclass
class Watcher:
    user: object
    may_see: bool = True
    told: Counter = field(default_factory=Counter)  # by issue and actor's key
    choices: list = field(
        default_factory=list
    )  # all that were ever made, each a thing, a tenant and a choice

    def on(self, thing, view):
        return [
            (tenant, choice)
            for one, tenant, choice in self.choices
            if one == thing and view in (None, tenant or view)
        ]

    def is_watching(self, things, view):
        for thing in things:
            if made := [choice for _, choice in self.on(thing, view)]:
                return ["watch", *(choice for choice in made if choice != "automatic")][-1] == "watch"
        return False

    def lists(self, thing, view):
        """A tenant lists what was watched in it since the last general choice. No general watch may be named there."""
        if view is None or not self.is_watching([thing], view):
            return self.is_watching([thing], view)
        own, general = None, None
        for tenant, choice in self.on(thing, view):
            if tenant is None and choice != "automatic":
                own, general = None, choice
            elif tenant and (choice != "automatic" or own is None):
                own = choice
        return own == "watch" or (own == "automatic" and general != "unwatch")


class Watches(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.savepoint = transaction.get_connection().savepoint()
        self.numbers = count()
        self.people = [Watcher(UserFactory()) for _ in range(3)]
        self.things = {}
        self.replace_things("project", "issue", "other issue")

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def replace_things(self, *names):
        for name in names:
            title = f"{name} {next(self.numbers)}"
            self.things[name] = (
                new_project(title) if name == "project" else new_issue(self.things["project"], title)
            )
            self.forget(name)

    def forget(self, gone):
        for person in self.people:
            person.choices = [choice for choice in person.choices if choice[0] != gone]
            person.told = Counter({about: told for about, told in person.told.items() if gone not in about})

    @rule(person=WATCHER, choices=st.lists(st.tuples(THING, TENANT, CHOICE), min_size=1, max_size=4))
    def choose(self, person, choices):
        for thing, tenant, choice in choices:
            inbox = Inbox(self.people[person].user, tenant)
            if choice == "unwatch":
                inbox.unwatch(self.things[thing])
            else:
                inbox.watch(self.things[thing], automatic=choice == "automatic")
            self.people[person].choices.append((thing, tenant, choice))
        for view in TENANTS:
            self.compare(self.people[person], view)
            self.publish("issue", view, None)

    @rule(person=WATCHER)
    def gain_or_lose_access(self, person):
        person = self.people[person]
        person.may_see = not person.may_see
        person.user.last_name = "" if person.may_see else "Outsider"
        person.user.save()

    @rule(issue=ISSUE, tenant=TENANT, actor=WATCHER | st.none())
    def publish(self, issue, tenant, actor):
        actor = None if actor is None else self.people[actor].user
        Discussed.publish(actor=actor, subject=self.things[issue], payload={"words": ""}, tenant=tenant)
        assert run_due_jobs() == []
        watching = [person for person in self.people if person.is_watching([issue, "project"], tenant)]
        found = watchers(self.things[issue], None, self.things["project"], tenant=tenant)
        assert list(found.order_by("pk")) == sorted((one.user for one in watching), key=lambda user: user.pk)
        for person in watching:
            person.told[issue, actor and actor.pk] += person.may_see and person.user != actor
        self.all_were_told()

    @rule(person=WATCHER, issue=ISSUE, tenant=TENANT)
    def send(self, person, issue, tenant):
        person = self.people[person]
        Discussed.send(person.user, subject=self.things[issue], payload={"words": ""}, tenant=tenant)
        person.told[issue, None] += 1
        self.all_were_told()

    @rule(what=THING | WATCHER)
    def delete(self, what):
        if what in self.things:
            self.things[what].delete()
            self.replace_things(*(self.things if what == "project" else [what]))
        else:
            self.forget(self.people[what].user.pk)
            self.people[what].user.delete()
            self.people[what] = Watcher(UserFactory())
        self.compare(self.people[0], None)
        run_jobs()
        assert set(Watch.objects.values_list("user", "target")) == {
            (person.user.pk, self.value_of(thing)) for person in self.people for thing, _, _ in person.choices
        }
        self.all_were_told()

    def value_of(self, name):
        return f"{self.things[name]._meta.label_lower}:{self.things[name].pk}"

    def all_were_told(self):
        assert [Inbox(one.user).unread_count for one in self.people] == [
            one.told.total() for one in self.people
        ]

    def compare(self, person, view):
        inbox = Inbox(person.user, view)
        for names in (["project"], ["issue", "project"], ["other issue", "issue"]):
            assert inbox.is_watching(*map(self.things.get, names)) == person.is_watching(names, view)
        first = inbox.watches(limit=2)
        listed = first.items + (inbox.watches(first.next_cursor).items if first.next_cursor else [])
        assert sorted(watch.value for watch in listed) == sorted(
            self.value_of(name) for name in self.things if person.lists(name, view)
        )


@pytest.mark.django_db
def test_watches_follow_the_rules_through_any_sequence(configure, monkeypatch):
    configure(CHUNK_SIZE=2)
    monkeypatch.setattr(Discussed, "channels", {"inbox": ON})
    run_state_machine_as_test(
        Watches,
        settings=settings(max_examples=8, stateful_step_count=25, derandomize=True, phases=[Phase.generate]),
    )

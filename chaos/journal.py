"""What each inbox must hold, worked out from the journal alone. It imports nothing of the app."""

import json
from collections import defaultdict
from typing import Any

from chaos.load import Step
from chaos.stack import REACHABLE, STANDING_TEAMS, STANDING_THING, Stack

CHOICES = ("watch", "watch automatically", "unwatch")


class Expected:
    def __init__(self, stack: Stack) -> None:
        # By story and user, the sends since the last retraction.
        self.sends: dict[str, dict[int, list[Step]]] = defaultdict(dict)
        self.marks: set[str] = set()  # every one that was committed
        self.deleted: set[int] = set()
        self.unsettled: set[str] = set()  # stories in which a notification may have gone and come back
        self.addressed: dict[str, set[tuple[str, str]]] = defaultdict(set)  # by mark, the bare addresses
        self.members = dict.fromkeys(STANDING_TEAMS, REACHABLE)
        self.tenants: dict[str, str] = {}  # by mark
        self.deleted_tenants: set[str] = set()
        # By thing and user, each choice with its tenant, oldest first.
        self.choices: dict[tuple[str, int], list[tuple[str, str]]] = defaultdict(list)
        self.choices.update({(STANDING_THING, user): [("watch", "")] for user in stack.standing_watchers})
        self.to_watchers: set[str] = set()  # the stories that were published to watchers
        recorded = {
            json.loads(payload).get("mark") for (payload,) in stack.query("SELECT payload FROM belfry_event")
        }
        for steps, finished in stack.query("SELECT steps, finished FROM journal ORDER BY id"):
            # Choices first: the audience is listed after the commit, so it has all of the transaction's.
            taken = (Step(**fields) for fields in json.loads(steps))
            for step in sorted(taken, key=lambda step: step.do not in CHOICES):
                # A call outside a transaction that was cut off may have happened or not, but not in part.
                if finished or step.mark in recorded:
                    self.replay(step)
        for held in self.sends.values():
            for user in self.deleted:
                held.pop(user, None)

    def replay(self, step: Step) -> None:
        """Apply one step. A tenant that loses members or is deleted has one story, so no other is touched."""
        held: Any = self.sends[step.story]
        if step.do in ("send", "publish"):
            self.replay_send(step)
        elif step.do == "add tenant":
            self.members[step.tenant] = range(step.span[0], step.span[1] + 1)
        elif step.do in CHOICES:
            for user in step.to:
                self.choices[step.things[0], user].append((step.do, step.tenant))
        elif step.do != "add things":
            self.unsettled.add(step.story)
            if step.do == "delete user" and step.actor:
                self.deleted.add(step.actor)
            if step.do == "delete tenant":
                self.deleted_tenants.add(step.tenant)
            for user in step.to if step.do in ("retract", "leave") and step.to else list(held):
                held.pop(user, None)
            self.addressed.pop(step.mark, None)

    def replay_send(self, step: Step) -> None:
        self.marks.add(step.mark)
        self.tenants[step.mark] = step.tenant
        self.addressed[step.mark].update((channel, value) for channel, value in step.addresses)
        if step.type.startswith("rank"):
            self.unsettled.add(step.story)
        if step.timed == "expires" or step.addresses:
            return
        users = step.to or range(step.span[0], step.span[1] + 1)
        if step.things and step.do == "publish":
            self.to_watchers.add(step.story)
            users = [user for user in users if self.is_watching(user, step)]
        for user in users:
            if user != step.actor and (not step.tenant or user in self.members[step.tenant]):
                self.sends[step.story].setdefault(user, []).append(step)

    def is_watching(self, user: int, step: Step) -> bool:
        for thing in step.things:
            made = self.choices.get((thing, user), [])
            if counted := [do for do, tenant in made if not step.tenant or tenant in ("", step.tenant)]:
                return ["watch", *(do for do in counted if do != "watch automatically")][-1] == "watch"
        return False


def allowed_marks(sends: list[Step], *, maybe_read: bool) -> set[str]:
    """Give the marks that a user may hold. The last send wins, except in a priority group."""
    if not sends[0].type.startswith("rank"):
        return {sends[-1].mark}
    # The most important wins, unless another was read before it came.
    best = min(send.type for send in sends)
    return {send.mark for send in sends if maybe_read or send.type == best}

"""What each inbox must hold, worked out from the journal alone. It imports nothing of the app."""

import json
from collections import defaultdict
from typing import Any

from chaos.load import Step
from chaos.stack import Stack


class Expected:
    def __init__(self, stack: Stack) -> None:
        # By story and user, the sends since the last retraction.
        self.sends: dict[str, dict[int, list[Step]]] = defaultdict(dict)
        self.marks: set[str] = set()  # every one that was committed
        self.deleted: set[int] = set()
        self.unsettled: set[str] = set()  # stories in which a notification may have gone and come back
        recorded = {
            json.loads(payload)["mark"] for (payload,) in stack.query("SELECT payload FROM belfry_event")
        }
        for steps, finished in stack.query("SELECT steps, finished FROM journal ORDER BY id"):
            for step in (Step(**fields) for fields in json.loads(steps)):
                # A call outside a transaction that was cut off may have happened or not, but not in part.
                if finished or step.mark in recorded:
                    self.replay(step)
        for held in self.sends.values():
            for user in self.deleted:
                held.pop(user, None)

    def replay(self, step: Step) -> None:
        held: Any = self.sends[step.story]
        if step.do in ("send", "publish"):
            self.marks.add(step.mark)
            users = step.to or range(step.span[0], step.span[1] + 1)
            for user in () if step.timed == "expires" else users:
                if user != step.actor:
                    held.setdefault(user, []).append(step)
            if step.type.startswith("rank"):
                self.unsettled.add(step.story)
            return
        self.unsettled.add(step.story)
        if step.do == "delete user" and step.actor:
            self.deleted.add(step.actor)
        for user in step.to if step.do == "retract" and step.to else list(held):
            held.pop(user, None)


def allowed_marks(sends: list[Step], *, maybe_read: bool) -> set[str]:
    """The last send wins, except in a priority group."""
    if not sends[0].type.startswith("rank"):
        return {sends[-1].mark}
    # The most important wins, unless another was read before it came.
    best = min(send.type for send in sends)
    return {send.mark for send in sends if maybe_read or send.type == best}

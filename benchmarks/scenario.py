"""A scenario is a generator that each side runs in a process of its own. At each `yield`, the other has a turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.figures import Sample

Turns = Iterator[list[Sample]]
Function = Callable[..., Turns]


@dataclass(frozen=True)
class Scenario:
    function: Function  # takes the side, if it has a use for it
    data: tuple[str, ...]  # it runs on each of these data sets
    peer: bool = False  # it runs in the peer too
    redis: bool = True
    once: bool = False  # a run on both databases leaves it out on the second
    prepares: bool = False  # its first turn times nothing, so both sides take it at once
    runs: Literal["always", "unless quick", "on request"] = "always"

    @property
    def name(self) -> str:
        return self.function.__name__


SCENARIOS: list[Scenario] = []


def scenario(*data: str, **options: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        SCENARIOS.append(Scenario(function, data, **options))
        return function

    return register

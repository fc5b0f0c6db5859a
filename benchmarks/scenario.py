"""A scenario is a generator that each side runs in a process of its own. At each `yield`, the other has a turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from benchmarks.figures import Sample

Turns = Iterator[list[Sample]]
Function = TypeVar("Function", bound=Callable[[Any], Turns])


@dataclass(frozen=True)
class Scenario:
    function: Callable[[Any], Turns]
    data: tuple[str, ...]
    peer: bool
    redis: bool

    @property
    def name(self) -> str:
        return self.function.__name__


SCENARIOS: list[Scenario] = []


def scenario(*data: str, peer: bool = False, redis: bool = True) -> Callable[[Function], Function]:
    """Run the function on each of these data sets: in Belfry and, if `peer`, in the peer too."""

    def register(function: Function) -> Function:
        SCENARIOS.append(Scenario(function, data, peer, redis))
        return function

    return register

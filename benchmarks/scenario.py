"""A scenario is a generator that each side runs in a process of its own. At each `yield`, the other has a turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from benchmarks.figures import Sample

Turns = Iterator[list[Sample]]
Runs = Literal["always", "unless quick", "on request"]
Function = TypeVar("Function", bound=Callable[..., Turns])


@dataclass(frozen=True)
class Scenario:
    function: Callable[..., Turns]
    data: tuple[str, ...]
    peer: bool
    redis: bool
    runs: Runs

    @property
    def name(self) -> str:
        return self.function.__name__


SCENARIOS: list[Scenario] = []


def scenario(
    *data: str, peer: bool = False, redis: bool = True, runs: Runs = "always"
) -> Callable[[Function], Function]:
    """Run the function on each of these data sets: in Belfry and, if `peer`, in the peer too."""

    def register(function: Function) -> Function:
        SCENARIOS.append(Scenario(function, data, peer, redis, runs))
        return function

    return register

"""A scenario is a generator that each side runs in a process of its own. At each `yield`, the other has a turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.figures import Sample

Turns = Iterator[list[Sample]]
Function = Callable[..., Turns]


@dataclass(frozen=True)
class Scenario:
    function: Function  # takes the side, if it has a use for it
    data: tuple[str, ...]  # it runs on each of these data sets
    ours: str = "belfry"  # the side that is measured, by its name in libraries.py
    beside: str = ""  # the library that runs it too, by its name in libraries.py
    sqlite: Literal["always", "on request", "never"] = "on request"
    redis: bool = True
    settings: dict[str, Any] = field(default_factory=dict)  # merged into NOTIFICATIONS
    prepares: bool = False  # its first turn times nothing, so both sides take it at once
    on_request: bool = False  # it runs only when named
    timeout: float = 150  # seconds for one turn

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def sides(self) -> list[str]:
        return [self.ours, self.beside] if self.beside else [self.ours]


SCENARIOS: list[Scenario] = []


def scenario(*data: str, **options: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        SCENARIOS.append(Scenario(function, data, **options))
        return function

    return register

"""Results of a whole data set: workers sum up each item, and the driver combines and finishes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from foveate.chunks.runner import Pace, Runner
from foveate.chunks.source import Source
from foveate.chunks.steps import Value, computed
from foveate.chunks.variables import Array
from foveate.errors import located

Summary = TypeVar("Summary")
# Rows as columns of equal length.
Columns = dict[str, Array]


@dataclass(frozen=True)
class Reduction:
    """What workers need to read or compute some values for each item."""

    source: Source
    names: Array
    inputs: Mapping[str, Value]

    def each(
        self, summarise: Callable[[dict[str, Any]], Summary], runner: Runner, label: str
    ) -> list[Summary]:
        """Call `summarise` on the workers with each item's inputs by name, and list what it returns.

        A stored variable that an item lacks is None. `name` is the item's name.
        """
        summaries: list[Any] = [None] * len(self.source)
        pace = Pace(runner)

        def receive(items: Array, result: tuple[list[Summary], float]) -> None:
            summaries[items[0] : items[-1] + 1], seconds = result
            pace.record(len(items), seconds)

        blocks = pace.blocks(np.arange(len(self.source)))
        runner.map(_summarise, (self, summarise), blocks, receive, label=label, total=len(self.source))
        return summaries

    def rows(self, summarise: Callable[[dict[str, Any]], Columns], runner: Runner, label: str) -> Columns:
        """The rows of all items in one table, with the column `item` for their number in the selection."""
        return joined(self.each(summarise, runner, label))

    def values(self, item: int, get: Callable[[str], Any]) -> dict[str, Any]:
        values: dict[str, Any] = {"name": self.names[item]}
        for name, value in self.inputs.items():
            present = value.step or self.source.has(value.variable.name, item)
            values[name] = computed(value, get) if present else None
        return values


def joined(parts: list[Columns]) -> Columns:
    filled = {number: part for number, part in enumerate(parts) if part}
    if not filled:
        return {}
    columns = {name: np.concatenate([part[name] for part in filled.values()]) for name in parts[min(filled)]}
    counts = [len(next(iter(part.values()))) for part in filled.values()]
    return {"item": np.repeat(list(filled), counts), **columns}


def _summarise(job: tuple[Reduction, Callable[..., Any]], items: Array) -> tuple[list[Any], float]:
    reduction, summarise = job
    started, summaries = perf_counter(), []
    for item, get in zip(items.tolist(), reduction.source.getters(items), strict=True):
        with located(f"item {reduction.names[item]}"):
            summaries.append(summarise(reduction.values(item, get)))
    return summaries, perf_counter() - started

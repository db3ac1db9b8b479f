"""Mapping steps that give scores over many items, where one bad item stops no other."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from foveate.chunks.pooling import COUNTS, Pooled
from foveate.chunks.runner import Pace, Runner
from foveate.chunks.source import Source
from foveate.chunks.steps import Schedule, Step
from foveate.chunks.variables import Array
from foveate.errors import FoveateError


@dataclass(frozen=True)
class Block:
    """Some items, and for each which of the steps to run."""

    items: Array
    wanted: Array

    def __len__(self) -> int:
        return len(self.items)


@dataclass
class Scored:
    """`done[i, s]` tells whether step `s` gave item `i` its row of `values[s]`: scores, then any counts."""

    values: list[Array]
    done: Array
    failures: list[tuple[int, int, str]] = field(default_factory=list)
    seconds: Counter[str] = field(default_factory=Counter)
    elapsed: float = 0.0

    @classmethod
    def empty(cls, count: int, steps: Sequence[Step]) -> "Scored":
        values = [np.full((count, len(score_names(step)) + count_width(step)), np.nan) for step in steps]
        return cls(values, np.zeros((count, len(steps)), bool))

    def merge(self, items: Array, part: "Scored") -> None:
        for number, values in enumerate(part.values):
            done = part.done[:, number]
            self.values[number][items[done]] = values[done]
        self.done[items] |= part.done
        self.failures += [(int(items[row]), number, cause) for row, number, cause in part.failures]
        self.seconds.update(part.seconds)


def score_names(step: Step) -> list[str]:
    return [variable.name for variable in step.operator.outputs if variable.kind == "score"]


def count_width(step: Step) -> int:
    pooling = step.operator.pooling
    return pooling.rows(step.parameters) * pooling.columns if pooling else 0


def pooled(step: Step, values: Array) -> Pooled | None:
    """What the items with these rows of `Scored.values` score together."""
    if not (pooling := step.operator.pooling) or not len(values):
        return None
    return pooling.finish(values[:, -count_width(step) :].reshape(len(values), -1, pooling.columns))


def score_missing(
    scored: Scored,
    source: Source,
    steps: Sequence[Step],
    runner: Runner,
    label: str,
    record: Callable[[Array, Scored], None] = lambda items, part: None,
    pulse: Callable[[], None] = lambda: None,
) -> None:
    """Fill in what `scored` lacks. `record` sees each block's items and results as they arrive."""
    missing = ~scored.done
    items = np.flatnonzero(missing.any(axis=1))
    pace = Pace(runner)

    def receive(block: Block, part: Scored) -> None:
        pace.record(len(block), part.elapsed)
        scored.merge(block.items, part)
        record(block.items, part)

    def fatal(block: Block) -> list[Block]:
        if len(block) > 1:
            halves = np.array_split(np.arange(len(block)), 2)
            return [Block(block.items[half], block.wanted[half]) for half in halves]
        cause = "its worker died: out of memory, or a crash in an operator"
        scored.failures += [(int(block.items[0]), int(step), cause) for step in np.flatnonzero(block.wanted)]
        return []

    runner.map(
        _score_block,
        (source, steps),
        (Block(chosen, missing[chosen]) for chosen in pace.blocks(items)),
        receive,
        label=label,
        total=len(items),
        fatal=fatal,
        pulse=pulse,
    )


def _score_block(job: tuple[Source, Sequence[Step]], block: Block) -> Scored:
    """Read each item once and run every wanted step on it."""
    started = perf_counter()
    source, steps = job
    scored = Scored.empty(len(block), steps)
    columns = {step.key: (number, score_names(step)) for number, step in enumerate(steps)}
    schedules: dict[bytes, Schedule] = {}
    for row, get in enumerate(source.getters(block.items)):
        wanted = block.wanted[row]
        if (pattern := wanted.tobytes()) not in schedules:
            schedules[pattern] = Schedule([steps[number] for number in np.flatnonzero(wanted).tolist()])
        for step, outcome in schedules[pattern].run(get):
            number, names = columns[step.key]
            if isinstance(outcome, FoveateError):
                scored.failures.append((row, number, str(outcome)))
            else:
                scored.values[number][row] = [
                    *(outcome[name] for name in names),
                    *np.ravel(outcome.get(COUNTS, ())),
                ]
                scored.done[row, number] = True
    for schedule in schedules.values():
        scored.seconds.update(schedule.seconds)
    scored.elapsed = perf_counter() - started
    return scored

"""Planning a sweep, and computing what its folder lacks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
from pydantic_core import to_json
from xxhash import xxh3_128_hexdigest

from foveate import __version__
from foveate.chunks.clips import NEXT
from foveate.chunks.digests import checksum
from foveate.chunks.location import Address, Location
from foveate.chunks.pooling import Pooled
from foveate.chunks.scoring import Scored, count_width, pooled, score_missing
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import lineage, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.cluster import Cluster, connect
from foveate.cluster.definition import Definition
from foveate.cluster.grid import Grid, expand
from foveate.cluster.ledger import Ledger
from foveate.cluster.lessons import lesson
from foveate.cluster.monitor import Monitor
from foveate.errors import FoveateError, located, spelt

MAX_VALUES = 500_000_000


@dataclass(frozen=True)
class Sweep:
    """A definition, checked against its store."""

    definition: Definition
    store: Store
    source: Source
    grid: Grid
    rank_by: str

    @classmethod
    def plan(
        cls, written: str | PathLike[str] | Mapping[str, Any], store: "Address | None" = None
    ) -> "Sweep":
        definition = Definition.read(written)
        with located("sweep" if isinstance(written, Mapping) else written):
            if not (store or definition.store):
                raise FoveateError('names no store; add store = "PATH" above the steps, or give --store')
            opened = Store.open(store or definition.resolve(definition.store))
            positions = opened.select(definition.split, definition.items)
            grid = expand(
                definition, stored_scope(readable_variables(opened)), partial(lesson, opened, positions)
            )
            sources = set().union(*(step.sources for step in grid.scorers))
            # A clip's last frame has no next one, and the truth often covers only some frames. Neither is a
            # failure.
            positions = opened.having(positions, sources & {NEXT, "true_flow", "true_objects"})
            rank_by = spelt("score to rank by", definition.rank_by or next(iter(grid.scores)), grid.scores)
            values = len(grid.configurations) * len(grid.scores) + sum(map(count_width, grid.scorers))
            if (count := len(positions) * values) > MAX_VALUES:
                raise FoveateError(f"{count:,} scores are past the limit of {MAX_VALUES:,}; divide the sweep")
            if grid.ceiling and len(set(opened.column("fixation_observer").tolist())) < 2:
                raise FoveateError("ceiling: needs at least two observers, and the store has one")
        return cls(definition, opened, Source.of(opened, positions, sources), grid, rank_by)

    @cached_property
    def names(self) -> Array:
        return self.store.column("item")[self.source.positions]

    @cached_property
    def signature(self) -> str:
        """A hash of all that goes into the published results."""
        steps = [step.key for step in self.grid.scorers]
        shown = self.definition.model_dump(exclude={"folder", "store", "operators"})
        inputs = (
            checksum([self.names]),
            self.source.checksum(),
            self.store.group.arrays.get("fixation_item", {}).get("attributes"),
        )
        return xxh3_128_hexdigest(to_json([__version__, shown, steps, inputs], fallback=repr))

    def compute(self, ledger: Location, cluster: Cluster, workers: int | None, progress: bool) -> "Results":
        """Recall what the ledger has and compute the rest. No cluster starts if nothing is missing."""
        steps = self.grid.scorers
        scored, records = Scored.empty(len(self.source), steps), Ledger(ledger, self.source, steps)
        records.recall(scored)
        reused = int(scored.done.sum())
        if not scored.done.all():
            label = "+".join(dict.fromkeys(step.operator.name for step in lineage(steps)))
            with connect(cluster, workers, progress=progress) as runner:
                monitor, state = Monitor(self, scored, runner), "stopped"

                def record(items: Array, part: Scored) -> None:
                    records.record(items, part)
                    monitor.record(items, part)

                def pulse() -> None:
                    records.pulse()
                    monitor.pulse()

                try:
                    score_missing(scored, self.source, steps, runner, label, record, pulse)
                    state = "finished"
                finally:
                    monitor.publish(state)
                    records.flush()
            records.compact()
            # An item with one observer has no ceiling. The report counts those, and nothing has failed.
            scored.failures[:] = [each for each in scored.failures if steps[each[1]] is not self.grid.ceiling]
        return Results(self, scored, reused)


@dataclass(frozen=True)
class Failure:
    item: str
    configuration: int
    cause: str


@dataclass(frozen=True)
class Results:
    sweep: Sweep
    scored: Scored
    reused: int

    @property
    def computed(self) -> int:
        return int(self.scored.done.sum()) - self.reused

    @cached_property
    def scores(self) -> dict[str, Array]:
        """Each score as an array of `(item, configuration)`, NaN where there is none."""
        grid = self.sweep.grid
        scores = {}
        for name in grid.scores:
            places = (grid.place(number, name) for number in range(len(grid.configurations)))
            scores[name] = np.stack([self.scored.values[step][:, column] for step, column in places], axis=1)
        return scores

    @property
    def ceiling(self) -> dict[str, Array]:
        """The observers' own scores for each item, if the sweep asked for them."""
        places = self.sweep.grid.ceiling_places
        return {name: self.scored.values[step][:, column] for name, (step, column) in places.items()}

    @cached_property
    def pooled(self) -> list[dict[int, Pooled]]:
        """For each step that pools counts, each configuration's result over the items that all have."""
        grid, found = self.sweep.grid, []
        for name, value in grid.configurations[0].scores.items():
            assert value.step
            if value.step.operator.pooling and value.variable is value.step.operator.outputs[0]:
                steps = [grid.place(number, name)[0] for number in range(len(grid.configurations))]
                done = self.scored.done[:, steps]
                items = done[:, done.any(axis=0)].all(axis=1)
                by_step = {
                    at: pooled(grid.scorers[at], self.scored.values[at][items & self.scored.done[:, at]])
                    for at in set(steps)
                }
                prefix = name.removesuffix(value.variable.name)  # from the step's `output`
                named = {
                    at: each._replace(scores={prefix + key: score for key, score in each.scores.items()})
                    for at, each in by_step.items()
                    if each
                }
                found.append({number: named[at] for number, at in enumerate(steps) if at in named})
        return list(filter(None, found))

    @cached_property
    def pooled_scores(self) -> dict[str, Array]:
        """Each of those scores by configuration."""
        scores: dict[str, Array] = {}
        for results in self.pooled:
            for name in dict.fromkeys(name for each in results.values() for name in each.scores):
                column = np.full(len(self.sweep.grid.configurations), np.nan)
                column[list(results)] = [each.scores.get(name, np.nan) for each in results.values()]
                scores[name] = column
        return scores

    @property
    def arrays(self) -> dict[str, tuple[list[str], Array]]:
        """The coordinates and the scores, each with its dimensions."""
        coordinates = {"item": self.sweep.names}
        coordinates |= {axis.name: axis.coordinate for axis in self.sweep.grid.axes}
        shape = tuple(map(len, coordinates.values()))
        arrays = {name: ([name], values) for name, values in coordinates.items()}
        arrays |= {f"{name}_ceiling": (["item"], values) for name, values in self.ceiling.items()}
        arrays |= {
            name: (list(coordinates)[1:], values.reshape(shape[1:]))
            for name, values in self.pooled_scores.items()
        }
        return arrays | {
            name: (list(coordinates), values.reshape(shape)) for name, values in self.scores.items()
        }

    @property
    def attributes(self) -> dict[str, Any]:
        sweep = self.sweep
        lower = [name for name, score in sweep.grid.scores.items() if score.lower_is_better]
        return {
            "title": sweep.definition.title,
            "rank_by": sweep.rank_by,
            "lower_is_better": lower,
            "failures": len(self.failures),
        }

    @cached_property
    def failures(self) -> list[Failure]:
        """In the order of the items, then of the configurations."""
        grid = self.sweep.grid
        users: list[set[int]] = [set() for _ in grid.scorers]
        for number, score in product(grid.distinct, grid.scores):
            users[grid.place(number, score)[0]].add(number)
        failed = {
            (item, number, cause) for item, step, cause in self.scored.failures for number in users[step]
        }
        return [Failure(str(self.sweep.names[item]), number, cause) for item, number, cause in sorted(failed)]

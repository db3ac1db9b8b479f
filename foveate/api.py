"""Running and scoring, from a store to a finished result."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from foveate import ops
from foveate.chunks.location import Address
from foveate.chunks.operator import AnyOperator
from foveate.chunks.pooling import Pooled
from foveate.chunks.regions import Region
from foveate.chunks.scoring import Scored, pooled, score_missing
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import Schedule, Scope, Step, bind, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.chunks.writing import Output, updating
from foveate.cluster import Cluster, connect
from foveate.errors import FoveateError, located
from foveate.projecting import project

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Job:
    """One operator over the selected items that have its inputs."""

    store: Store
    step: Step
    outputs: Scope
    source: Source
    selected: int

    @classmethod
    def plan(
        cls, store: Address, operator: AnyOperator, settings: Mapping[str, Any], split: Names, items: Names
    ) -> "Job":
        opened = Store.open(store)
        selected = positions = opened.select(split, items)
        with located(opened.location):
            scope = stored_scope(readable_variables(opened))
            step, outputs = bind(operator, _with_operators(operator, settings, scope), scope)
            positions = opened.having(positions, step.sources)
        if (operator.is_filter or outputs.keys() <= step.sources) and not settings.get("output"):
            outputs = {f"{name}_{operator.name}": value for name, value in outputs.items()}
        return cls(opened, step, outputs, Source.of(opened, positions, step.sources), len(selected))

    @property
    def names(self) -> Array:
        return self.store.column("item")[self.source.positions]

    def write(
        self,
        overwrite: bool,
        cluster: Cluster,
        workers: int | None,
        progress: bool,
        into: "Address | None" = None,
    ) -> list[str]:
        """Returns the names that it wrote."""
        self.step.operator.require_storable()
        if into:
            with connect(cluster, workers, progress=progress) as runner:
                return project(self.store, self.source.positions, self.step, into, overwrite, runner)
        if self.step.operator.geometry:
            raise FoveateError(
                f"{self.step.operator.name} moves pixels, so its results need a store of their own: --into "
                "NEW"
            )
        outputs = [
            Output(replace(value.variable, name=name), self.step.provenance)
            for name, value in self.outputs.items()
        ]
        renamed = {value.variable.name: name for name, value in self.outputs.items()}
        produce = _Producer(self.source, self.step, renamed, self.names)
        by_region = produce.region if self.step.halo is not None else None
        with updating(self.store, overwrite) as writer:
            for name in self.outputs:
                writer.claim(name)
            with connect(cluster, workers, progress=progress) as runner, located(self.store.location):
                label = self.step.operator.name
                writer.write_variables(
                    outputs, self.source.positions, produce.whole, runner, label, by_region
                )
        return list(self.outputs)

    def score(
        self, cluster: Cluster, workers: int | None, progress: bool
    ) -> tuple[dict[str, Array], Pooled | None, list[str]]:
        """Each score for every item, any scores of all items together, and a line for each that failed."""
        names = [name for name, value in self.outputs.items() if value.variable.kind == "score"]
        if not names:
            raise FoveateError(f"{self.step.operator.name} gives no scores; `foveate run` stores its maps")
        scored = Scored.empty(len(self.source), [self.step])
        with connect(cluster, workers, progress=progress) as runner:
            score_missing(scored, self.source, [self.step], runner, self.step.operator.name)
        items = self.names
        failures = [f"item {items[item]}: {cause}" for item, _, cause in sorted(scored.failures)]
        values = scored.values[0]
        return (
            dict(zip(names, values.T, strict=False)),
            pooled(self.step, values[scored.done[:, 0]]),
            failures,
        )


def _with_operators(operator: AnyOperator, settings: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    """An input may name an operator, as in `baseline="center_bias"`. A variable of that name comes first."""
    unstored = {name: each for name, each in ops.registry().items() if name not in scope}
    return {
        key: unstored.get(value, value) if key in (*operator.inputs, "input") else value
        for key, value in settings.items()
    }


@dataclass(frozen=True)
class _Producer:
    """A step's outputs for items given by their positions in the store."""

    source: Source
    step: Step
    renamed: Mapping[str, str]
    names: Array

    def whole(self, positions: Array) -> Iterator[dict[str, Any]]:
        items, schedule = np.searchsorted(self.source.positions, positions), Schedule([self.step])
        for item, get in zip(items, self.source.getters(items), strict=True):
            with located(f"item {self.names[item]}"):
                outputs = schedule.outputs(get)
            yield {stored: outputs[name] for name, stored in self.renamed.items()}

    def region(self, position: int, region: Region) -> dict[str, Array]:
        item = int(np.searchsorted(self.source.positions, position))
        with located(f"item {self.names[item]}"):
            outputs = self.step.on_region(self.source, item, region)
        return {self.renamed[name]: value for name, value in outputs.items()}


def run(
    operator: str | AnyOperator,
    store: Address,
    *,
    split: Names = None,
    items: Names = None,
    into: "Address | None" = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> list[str]:
    """Write an operator's outputs into a store, for every item or for none. Returns their names.

    `settings` are as for `foveate.apply`, `split` and `items` as for `foveate.open`, and `cluster` and
    `workers` as for `foveate.connect`. An operator that moves pixels writes a new store, `into`.
    """
    job = Job.plan(store, ops.find(operator), settings, split, items)
    return job.write(overwrite, cluster, workers, progress, into)


def score(
    suite: str | AnyOperator,
    store: Address,
    *,
    split: Names = None,
    items: Names = None,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> "pd.DataFrame":
    """A table with a row per item, from a suite such as `"saliency"` or any operator that gives scores.

    The other arguments are as for `foveate.run`. Items that fail are NaN, with a warning. Scores of all
    items together, such as `ods`, are in the table's `attrs`, with their `curve`.
    """
    import pandas as pd

    job = Job.plan(store, ops.find(suite), settings, split, items)
    scores, together, failures = job.score(cluster, workers, progress)
    if failures:
        warnings.warn(f"{len(failures)} items failed; the first is {failures[0]}", stacklevel=2)
    table = pd.DataFrame(scores, pd.Index(job.names.tolist(), name="item"))
    if together:
        table.attrs.update(together.scores)
        table.attrs |= {
            "curve": {name: list(each) for name, each in together.curve.items()},
        }
    return table

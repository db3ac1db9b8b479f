"""Ordering a sweep's configurations, with the uncertainty that comes from the sample of items."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foveate.chunks.steps import Step
from foveate.chunks.variables import Array
from foveate.cluster.summary import Summary
from foveate.cluster.sweep import Results

RESAMPLES = 1000
_MOST_CAUSES = 10
_MOST_KINDS = 4
_COUNTS_AT_ONCE = 2**22


class Estimate(NamedTuple):
    """Means, with the ends of their 95 % intervals."""

    mean: Array
    low: Array
    high: Array


def column_means(values: Array) -> Array:
    """Means over the finite values; NaN for a column without any."""
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0, where=finite) / finite.sum(axis=0)


def bootstrap(values: Array) -> Estimate:
    """Seeded percentile intervals of each column's mean. All columns are resampled by the same rows."""
    count, mean = len(values), column_means(values)
    if count < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan)
    finite = np.isfinite(values)
    centred, present = values - mean, None if finite.all() else finite.astype(np.float64)
    centred[~finite] = 0
    rng, batch, means = np.random.default_rng(0), max(1, _COUNTS_AT_ONCE // count), []
    for start in range(0, RESAMPLES, batch):
        # A resample is a count per row, so a batch of them is one matrix product.
        draws = (rng.integers(count, size=count) for _ in range(min(batch, RESAMPLES - start)))
        counts = np.array([np.bincount(draw, minlength=count) for draw in draws], np.float64)
        means.append(counts @ centred / (count if present is None else np.maximum(counts @ present, 1)))
    low, high = mean + np.percentile(np.concatenate(means), [2.5, 97.5], axis=0)
    return Estimate(mean, low, high)


def common_items(values: Array) -> tuple[Array, Array]:
    """The rows that have a value in every column that has any, and those columns.

    A configuration must not gain by failing on the hard items.
    """
    finite = np.isfinite(values)
    alive = finite.any(axis=0)
    items = np.flatnonzero(finite[:, alive].all(axis=1) & alive.any())
    return items, np.flatnonzero(alive & bool(len(items)))


@dataclass(frozen=True)
class Ranking:
    """`order` lists configurations, best first. `items` are those that all of them could score."""

    results: Results
    order: Array
    items: Array

    @classmethod
    def of(cls, results: Results) -> "Ranking":
        sweep = results.sweep
        distinct = np.array(sweep.grid.distinct)
        items, alive = common_items(results.scores[sweep.rank_by][:, distinct])
        unsorted = cls(results, distinct[alive], items)
        merit = unsorted.sign * column_means(unsorted.values(sweep.rank_by))
        return cls(results, unsorted.order[np.argsort(-merit, kind="stable")], items)

    @property
    def score(self) -> str:
        return self.results.sweep.rank_by

    @property
    def sign(self) -> int:
        return -1 if self.results.sweep.grid.scores[self.score].lower_is_better else 1

    def label(self, place: int) -> str:
        return self.results.sweep.grid.label(self.order[place])

    def values(self, score: str) -> Array:
        """`(item, place)`."""
        return self.results.scores[score][np.ix_(self.items, self.order)]

    @cached_property
    def showcase(self) -> dict[int, Step]:
        """The steps that give the ranked score, by place: the best of each kind, then the worst of all."""
        grid, kinds = self.results.sweep.grid, dict[tuple[str, ...], int]()
        for place, number in enumerate(self.order):
            kinds.setdefault(
                tuple(each for each in grid.settings(number).values() if isinstance(each, str)), place
            )
        places = [*list(kinds.values())[:_MOST_KINDS], *range(len(self.order))[-1:]]
        return {place: grid.scorers[grid.place(self.order[place], self.score)[0]] for place in places}

    @property
    def leads(self) -> Array:
        """How far the first configuration is ahead of each other one, on each item."""
        values = self.values(self.score)
        return self.sign * (values[:, :1] - values)

    @cached_property
    def _estimates(self) -> list[Estimate]:
        columns = np.concatenate([*map(self.values, self.results.scores), self.leads], axis=1)
        parts = (np.split(array, len(self.results.scores) + 1) for array in bootstrap(columns))
        return [Estimate(*arrays) for arrays in zip(*parts, strict=True)]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return dict(zip(self.results.scores, self._estimates, strict=False))

    @cached_property
    def ceiling(self) -> dict[str, Estimate]:
        """Over those of the ranked items that have two observers or more."""
        scores = {name: values[self.items, None] for name, values in self.results.ceiling.items()}
        known = {name: values[np.isfinite(values[:, 0])] for name, values in scores.items()}
        return {name: bootstrap(values) for name, values in known.items() if len(values)}

    @property
    def paired(self) -> Estimate:
        return self._estimates[-1]

    @cached_property
    def summary(self) -> Summary:
        results = self.results
        names = sorted(results.scores, key=lambda name: name != self.score)
        columns = zip(*(column_means(self.values(name)).tolist() for name in names), strict=True)
        causes = dict.fromkeys(f"item {failure.item}: {failure.cause}" for failure in results.failures)
        return Summary(
            rank_by=self.score,
            lower_is_better=results.attributes["lower_is_better"],
            items=len(self.items),
            means={
                self.label(place): {
                    name: mean if np.isfinite(mean) else None for name, mean in zip(names, means, strict=True)
                }
                for place, means in enumerate(columns)
            },
            ceiling={name: estimate.mean[0] for name, estimate in self.ceiling.items()},
            pooled={
                self.label(place): {
                    name: values[number] if np.isfinite(values[number]) else None
                    for name, values in results.pooled_scores.items()
                }
                for place, number in enumerate(self.order if results.pooled else ())
            },
            computed=results.computed,
            reused=results.reused,
            failed=len(results.scored.failures),
            causes=list(causes)[:_MOST_CAUSES],
        )

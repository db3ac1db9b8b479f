"""The region benchmark of BSDS (Arbelaez et al. 2011): covering, Rand index and variation of information."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.pooling import COUNTS, Pooled, Pooling
from foveate.chunks.variables import Array, Variable
from foveate.ops.filters.sets import join, number_sets
from foveate.ops.segmentation.boundary_scores import Thresholds, even_thresholds, padded_rows, shared_rows
from foveate.ops.segmentation.cracks import components, renumbered, unit_map
from foveate.ops.segmentation.overlaps import Overlaps

SCORES = (
    Variable("covering", "score", "each true region's best intersection over union, weighted by its area"),
    Variable(
        "pri", "score", "probabilistic Rand index: the share of pairs of pixels on which people agree with it"
    ),
    Variable("vi", "score", "variation of information, in bits", lower_is_better=True),
)


def pool_regions(counts: Array) -> Pooled:
    thresholds, covered, area, pri, vi, at_best = np.moveaxis(shared_rows(counts), -1, 0)
    total = area[:, 0].sum()
    curve = {"threshold": thresholds[0], "covering": covered.sum(axis=0) / total}
    curve |= {"pri": pri.mean(axis=0), "vi": vi.mean(axis=0)}
    scores = {
        "covering_ods": curve["covering"].max(),
        "pri_ods": curve["pri"].max(),
        "vi_ods": curve["vi"].min(),
    }
    if thresholds.shape[1] > 1:
        scores |= {"covering_ois": covered.max(axis=1).sum() / total, "pri_ois": pri.max(axis=1).mean()}
        scores |= {"vi_ois": vi.min(axis=1).mean(), "covering_best": at_best[:, 0].sum() / total}
    return Pooled({name: float(value) for name, value in scores.items()}, curve)


@operator(
    output=SCORES,
    suite="regions",
    either=[("hierarchy", "labels")],
    stacked=("labels",),
    pooling=Pooling(lambda parameters: parameters["thresholds"], 6, pool_regions),
)
def region_scores(
    labels: Array | None, segmentations: Array, hierarchy: Array | None = None, *, thresholds: Thresholds = 99
) -> dict[str, Any]:
    """The BSDS region benchmark, against each person's regions.

    It scores each layer of labels, or else a hierarchy at each threshold, and gives the best of each score.

    Parameters
    ----------
    thresholds
        How many levels of a hierarchy, evenly spaced between 0 and 1.

    Examples
    --------
    >>> scores = region_scores([[0, 0, 0, 0]], [[1, 1, 2, 2]])
    >>> scores["covering"], scores["vi"]
    (0.5, 1.0)
    """
    people = [renumbered(each, "segmentations")[0] for each in segmentations]
    if labels is not None:
        cuts = np.arange(1, len(labels) + 1)
        layers = (renumbered(each) for each in labels)
        levels: Any = (
            ([Overlaps.of(own, each) for each in people], np.arange(count, dtype=np.int32))
            for own, count in layers
        )
    else:
        assert hierarchy is not None
        cuts = even_thresholds(thresholds)
        levels = _levels(unit_map(hierarchy, "hierarchy"), cuts, people)
    rows, best = [], [np.zeros(each.max() + 1) for each in people]
    for tables, merged in levels:
        rows.append(
            np.sum([_compare(table, merged, own) for table, own in zip(tables, best, strict=True)], axis=0)
        )
    covered, pri, vi = np.transpose(rows) / [[1], [len(people)], [len(people)]]
    area, at_best = np.full(len(cuts), segmentations.size), np.full(len(cuts), sum(map(np.sum, best)))
    table = padded_rows(np.column_stack([cuts.round(12), covered, area, pri, vi, at_best]), thresholds)
    return {"covering": covered.max() / segmentations.size, "pri": pri.max(), "vi": vi.min(), COUNTS: table}


def _levels(hierarchy: Array, cuts: Array, people: list[Array]) -> Iterator[tuple[list[Overlaps], Array]]:
    """Pixels are counted once, for the finest regions. Each level says which of those have merged."""
    cuts = cuts.astype(hierarchy.dtype)
    atoms, count = components(hierarchy <= cuts[0])
    tables, sides = [Overlaps.of(atoms, each) for each in people], []
    for first, second, cracks in (
        (atoms[:, :-1], atoms[:, 1:], hierarchy[:, :-1, 0]),
        (atoms[:-1], atoms[1:], hierarchy[:-1, :, 1]),
    ):
        apart = first != second
        sides.append([first[apart], second[apart], np.searchsorted(cuts, cracks[apart])])
    first, second, opens = np.concatenate(sides, axis=1)
    parents = np.arange(count, dtype=np.int32)
    for level in range(len(cuts)):
        now = opens == level
        yield tables, _merged(parents, first[now], second[now])


@kernel()
def _merged(parents: Array, first: Array, second: Array) -> Array:
    for at in range(len(first)):
        join(parents, first[at], second[at])
    numbers = parents.copy()
    number_sets(numbers)
    return numbers


@kernel()
def _compare(table: Overlaps, merged: Array, best: Array) -> tuple[float, float, float]:
    """The covered area, the Rand index and VI. `best` keeps the most of each true region ever covered."""
    found, true, shared = table
    areas: Array = np.bincount(merged[found], shared)
    total, within = areas.sum(), np.zeros(len(areas))
    covered, disagreeing, information = 0.0, np.sum(areas**2), np.sum(areas * np.log2(areas))
    start = 0
    for region in range(len(best)):
        stop, area, overlap = start, 0.0, 0.0
        while stop < len(true) and true[stop] == region:
            within[merged[found[stop]]] += shared[stop]
            area, stop = area + shared[stop], stop + 1
        for pair in range(start, stop):
            own = merged[found[pair]]
            both = within[own]
            if both:
                overlap = max(overlap, both / (area + areas[own] - both))
                disagreeing, information = disagreeing - 2 * both**2, information - 2 * both * np.log2(both)
                within[own] = 0
        disagreeing, information = disagreeing + area**2, information + area * np.log2(area)
        covered, best[region], start = covered + area * overlap, max(best[region], area * overlap), stop
    return covered, 1 - disagreeing / max(total * (total - 1), 1), max(information / total, 0)

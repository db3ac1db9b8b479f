"""The measures of chapter 3 of Monteiro's thesis."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Interval

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.ops.segmentation.cracks import at_corners, cracks_of, distances_to, renumbered
from foveate.ops.segmentation.matching import disc, follow, graph_of, numbered
from foveate.ops.segmentation.overlaps import Overlaps

Pixels = Annotated[float, Interval(gt=0, le=100)]

SCORES = (
    Variable(
        "s_w", "score", "1 less the wrong pixels, each weighted by its distance from the true region's edge"
    ),
    Variable("hamming", "score", "1 less the normalised Hamming distance (Huang and Dom)"),
    Variable("lce", "score", "local consistency error, which forgives refinement", lower_is_better=True),
    Variable("bce", "score", "bidirectional consistency error", lower_is_better=True),
    Variable(
        "partition_distance",
        "score",
        "the share of pixels to delete for equal partitions",
        lower_is_better=True,
    ),
    Variable("d_b", "score", "1 less the mean distance between the boundaries, as a share of its cap"),
    Variable("boundary_emd", "score", "earth mover's distance between the boundaries", lower_is_better=True),
)
# A match farther than this many times the slack would change its pair's cost by under 0.001.
_REACH = 7


@operator(output=SCORES, suite="partitions")
def partition_scores(
    labels: Array,
    segmentations: Array,
    *,
    false_positive: Annotated[float, Ge(0)] = 80.0,
    false_negative: Annotated[float, Ge(0)] = 20.0,
    cap: Pixels = 10.0,
    slack: Pixels = 2.0,
) -> dict[str, float]:
    """Monteiro's comparison of measures, each as the mean over people.

    Parameters
    ----------
    false_positive
        In s_w, a pixel that a region has too many weighs this times log(1 + distance) over the diagonal.
    false_negative
        One that it lacks weighs this times the distance over the diagonal.
    cap
        In d_b, distances count up to this many pixels.
    slack
        In boundary_emd, moving a pixel costs 1 - exp(-distance / slack).
    """
    own, rows = renumbered(labels)[0], []
    edges = at_corners(cracks_of(own))
    for each in segmentations:
        truth = renumbered(each, "segmentations")[0]
        table, true_edges = Overlaps.of(own, truth), at_corners(cracks_of(truth))
        missed, added = np.sum(list(_weighted_errors(own, truth, table)), axis=0)
        error = (false_negative * missed + false_positive * added) / np.hypot(*own.shape) / own.size
        distances = _boundary_distance(edges, true_edges, cap), _boundary_emd(edges, true_edges, slack)
        rows.append([max(0, 1 - error), *_area_scores(table), *distances])
    return {score.name: mean for score, mean in zip(SCORES, np.mean(rows, axis=0), strict=True)}


def _area_scores(table: Overlaps) -> list[float]:
    total, largest = table.shared.sum(), 0.0
    for regions in (table.found, table.true):
        np.maximum.at(most := np.zeros(regions.max() + 1), regions, table.shared)
        largest += most.sum()
    outside = [1 - table.shared / area for area in table.areas()]
    errors = [table.shared @ pick(*outside) / total for pick in (np.minimum, np.maximum)]
    return [largest / (2 * total), *errors, 1 - table.assignment()[2] / total]


def _weighted_errors(labels: Array, truth: Array, table: Overlaps) -> Iterator[tuple[float, float]]:
    """For each true region: the summed distances of missed pixels, and log distances of extra ones.

    It is paired with the region that holds at least half of it. Of several that want one, the largest gets
    it.
    """
    from scipy.ndimage import find_objects

    partners: dict[int, int] = {}
    for pair in sorted(
        np.flatnonzero(2 * table.shared >= table.areas()[1]), key=lambda at: -table.shared[at]
    ):
        if table.true[pair] not in partners.values():
            partners.setdefault(table.found[pair], table.true[pair])
    paired, boxes = {true: found for found, true in partners.items()}, find_objects(labels + 1)
    for region, box in enumerate(find_objects(truth + 1)):
        found = paired.get(region, -1)
        spans = zip(box, boxes[found] if found >= 0 else box, strict=True)
        window: Any = tuple(
            slice(max(0, min(a.start, b.start) - 1), max(a.stop, b.stop) + 1) for a, b in spans
        )
        inside, claimed = truth[window] == region, labels[window] == found
        # A region that fills the image has no edge but the image's.
        depth = distances_to(np.pad(~inside, 1, constant_values=inside.all()))[1:-1, 1:-1]
        yield (
            depth[inside & ~claimed].sum(dtype=float),
            np.log1p(distances_to(inside)[claimed & ~inside]).sum(dtype=float),
        )


def _boundary_distance(first: Array, second: Array, cap: float) -> float:
    both = np.concatenate([distances_to(a)[b != 0] for a, b in ((first, second), (second, first))])
    return 1 - np.minimum(both, cap).mean(dtype=float) / cap if len(both) else 1.0


def _boundary_emd(first: Array, second: Array, slack: float) -> float:
    """With equal masses it is a matching.

    The shorter boundary is made up with points at the greatest cost, 1.
    """
    points, targets = np.flatnonzero(first), np.flatnonzero(second)
    if not len(points) or not len(targets):
        return float(len(points) != len(targets))
    (nodes, changes), (offsets, lengths) = numbered(points, first.shape), disc(_REACH * slack, first.shape)
    graph = graph_of(nodes, second, offsets, np.rint(1e6 * np.exp(-lengths / slack)).astype(np.int64))
    mates = follow(graph, changes, np.array([len(points)]), np.zeros((1, len(points)), bool))[1]
    ends: Any = [np.divmod(each, first.shape[1]) for each in (points[mates >= 0], targets[mates[mates >= 0]])]
    return 1 - np.exp(-np.hypot(*np.subtract(*ends)) / slack).sum() / max(len(points), len(targets))

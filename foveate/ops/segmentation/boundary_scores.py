"""The boundary benchmark of BSDS (Martin, Fowlkes and Malik 2004; Arbelaez et al. 2011)."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from foveate.chunks.operator import operator
from foveate.chunks.pooling import COUNTS, Pooled, Pooling
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.segmentation.cracks import label_boundaries, unit_map
from foveate.ops.segmentation.matching import disc, follow, graph_of, numbered
from foveate.ops.segmentation.ridges import suppress_non_maxima
from foveate.ops.segmentation.thinning import thinned_changes

Thresholds = Annotated[int, Interval(ge=1, le=1000)]

SCORES = (
    Variable("f", "score", "the harmonic mean of precision and recall, at the item's best threshold"),
    Variable("precision", "score", "the share of the boundary pixels that match anyone's"),
    Variable("recall", "score", "the share of all people's boundary pixels that are matched"),
    Variable("threshold", "score", "the item's best threshold"),
)
# The benchmark rounds distances to hundredths of a pixel.
_STEPS = 100


def even_thresholds(count: int) -> Array:
    """Rounded as in the benchmark, since that decides whether 85 / 255 reaches a third."""
    first = 1 / (count + 1)
    return first + np.arange(count) * (1 - first - first) / max(count - 1, 1)


def padded_rows(rows: Array, count: int) -> Array:
    """Every item's table has as many rows as there are thresholds; those without a layer are NaN."""
    if len(rows) > count:
        raise FoveateError(f"there are {len(rows)} layers of labels; raise thresholds to that")
    return np.pad(rows.astype(np.float64), ((0, count - len(rows)), (0, 0)), constant_values=np.nan)


def shared_rows(counts: Array) -> Array:
    return counts[:, ~np.isnan(counts[..., 0]).any(axis=0)]


def _f_measure(precision: Array, recall: Array) -> Array:
    return 2 * precision * recall / np.where(precision + recall > 0, precision + recall, 1)


def _rates(counts: Array) -> tuple[Array, Array, Array]:
    """F, precision and recall."""
    _, recalled, true, precise, found = np.moveaxis(counts, -1, 0)
    precision, recall = precise / np.maximum(found, 1), recalled / np.maximum(true, 1)
    return _f_measure(precision, recall), precision, recall


def pool_boundaries(counts: Array) -> Pooled:
    counts = shared_rows(counts)
    thresholds, (f, precision, recall) = counts[0, :, 0], _rates(counts.sum(axis=0))
    # As in the benchmark, the best threshold for all is also sought between those that were tried.
    steps = np.linspace(0, len(f) - 1, 99 * (len(f) - 1) + 1)
    between = [np.interp(steps, np.arange(len(f)), values) for values in (precision, recall, thresholds)]
    best = (fine := _f_measure(*between[:2])).argmax()
    own_best = len(f) - 1 - _rates(counts)[0][:, ::-1].argmax(axis=1)
    scores = {"ods": fine[best], "ois": _rates(counts[np.arange(len(counts)), own_best].sum(axis=0))[0]}
    recalls, firsts = np.unique(recall, return_index=True)
    sampled = np.interp(np.arange(101) / 100, recalls, precision[firsts], left=0, right=0)
    scores |= {"ap": sampled.sum() / 100} if len(recalls) > 1 else {}
    scores |= {
        f"ods_{name}": values[best]
        for name, values in zip(("precision", "recall", "threshold"), between, strict=True)
    }
    curve = {"threshold": thresholds, "recall": recall, "precision": precision, "f": f}
    return Pooled({name: float(value) for name, value in scores.items()}, curve)


@operator(
    output=SCORES,
    suite="boundaries",
    either=[("boundary", "labels"), ("truths", "segmentations")],
    stacked=("labels",),
    pooling=Pooling(lambda parameters: parameters["thresholds"], 5, pool_boundaries),
)
def boundary_scores(
    boundary: Array | None,
    truths: Array | None,
    labels: Array | None = None,
    segmentations: Array | None = None,
    *,
    thresholds: Thresholds = 99,
    tolerance: Annotated[float, Interval(ge=0, le=0.1)] = 0.0075,
    nms: bool = False,
) -> dict[str, Any]:
    """The BSDS boundary benchmark: thinned boundaries, matched one to one with each person's.

    It scores a soft map at each threshold, or else each layer of labels. In Python, `.counts` has a row for
    each: the threshold, the true pixels that are matched, all true ones, the found ones that are matched, and
    all found.

    Parameters
    ----------
    thresholds
        How many, evenly spaced between 0 and 1.
    tolerance
        The farthest match, as a share of the image's diagonal. NYUv2 is scored with 0.011.
    nms
        Suppress non-maxima first, for the thick maps of neural detectors.

    Examples
    --------
    >>> boundary_scores([[0, 0.8, 0, 0.3]], [[[0, 1, 0, 0]]])["f"]
    1.0
    """
    if truths is None:
        assert segmentations is not None
        truths = np.array([label_boundaries(each) for each in segmentations])
    drawn = _binary(truths)
    radius = tolerance * np.hypot(*drawn.shape[1:])
    if labels is not None:
        if nms:
            raise FoveateError("nms is for soft maps; the boundaries of labels are thin already")
        cuts = np.arange(1, len(labels) + 1)
        rows = np.concatenate(
            [_counts(label_boundaries(each).astype(np.uint16), 1, drawn, radius) for each in labels]
        )
    else:
        assert boundary is not None
        soft, cuts = (
            suppress_non_maxima(boundary) if nms else unit_map(boundary, "boundary"),
            even_thresholds(thresholds),
        )
        levels = np.searchsorted(cuts.astype(soft.dtype), soft, "right").astype(np.uint16)
        rows = _counts(levels, thresholds, drawn, radius)
    cuts = cuts.round(12)
    table = np.column_stack([cuts, rows])
    rates = np.column_stack([*_rates(table), cuts])
    best = rates[rates[:, 0].argmax()]
    return {score.name: value for score, value in zip(SCORES, best, strict=True)} | {
        COUNTS: padded_rows(table, thresholds)
    }


def _binary(truths: Array) -> Array:
    drawn = truths != 0
    for number, (layer, marked) in enumerate(zip(truths, drawn, strict=True), 1):
        if (layer[marked] != layer.max()).any():
            raise FoveateError(
                f"layer {number} of truths has more than two values; give regions as segmentations"
            )
    return drawn


def _counts(levels: Array, count: int, truths: Array, radius: float) -> Array:
    """From one threshold to the next few pixels change, so each matching starts from the one before."""
    pixels, ends = thinned_changes(levels, count)
    nodes, changes = numbered(pixels, levels.shape)
    offsets, lengths = disc(radius, levels.shape)
    costs = np.rint(_STEPS * lengths).astype(np.int64)
    hits, recalled = np.zeros((count, nodes.max() + 1), bool), np.zeros(count, np.int64)
    for truth in truths:
        # One more match outweighs any distances, so the largest matching is found, and of those the shortest.
        gains = (costs.max() + 1) * (np.count_nonzero(truth) + 1) - costs
        recalled += follow(graph_of(nodes, truth, offsets, gains), changes, ends, hits)[0]
    on, found = np.zeros(hits.shape[1], bool), []
    for batch in np.split(changes, ends[:-1]):
        on[batch] ^= True
        found.append(np.count_nonzero(on))
    true = np.full(count, np.count_nonzero(truths))
    return np.column_stack([recalled, true, np.count_nonzero(hits, axis=1), found])[::-1]

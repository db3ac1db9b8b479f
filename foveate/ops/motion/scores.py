"""Scores of flow, and of object masks."""

from math import ceil

import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.segmentation.cracks import at_corners, cracks_of, distances_to, whole_labels

FLOW_SCORES = (
    Variable("epe", "score", "mean end-point error in pixels", lower_is_better=True),
    Variable("aae", "score", "mean angle between the vectors (u, v, 1), in degrees", lower_is_better=True),
    Variable(
        "outliers", "score", "the share of errors over both 3 pixels and 5 % (KITTI)", lower_is_better=True
    ),
)
OBJECT_SCORES = (
    Variable("iou", "score", "intersection over union, DAVIS's J"),
    Variable("boundary_f", "score", "the F-measure of the outlines, DAVIS's F"),
)
_MOST_OBJECTS = 100


@operator(output=FLOW_SCORES, suite="flow")
def flow_scores(flow: Array, true_flow: Array) -> dict[str, float]:
    """End-point error, angular error and outliers, over the pixels whose true flow is known.

    Examples
    --------
    >>> flow_scores([[[3, 4], [9, 9]]], [[[0, 0], [np.nan, np.nan]]])["epe"]
    5.0
    """
    known = np.isfinite(true_flow[..., 0] + true_flow[..., 1])
    if not known.any():
        return dict.fromkeys((score.name for score in FLOW_SCORES), np.nan)
    (u, v), (true_u, true_v) = (
        [each[..., at][known].astype(np.float64) for at in (0, 1)] for each in (flow, true_flow)
    )
    if missing := np.count_nonzero(np.isnan(errors := np.hypot(u - true_u, v - true_v))):
        raise FoveateError(f"the flow is unknown at {missing:,} pixels where the truth is known")
    angles = np.arctan2(np.hypot(errors, u * true_v - v * true_u), 1 + u * true_u + v * true_v)
    outliers = (errors > 3) & (errors > 0.05 * np.hypot(true_u, true_v))
    return {"epe": errors.mean(), "aae": np.degrees(angles.mean()), "outliers": outliers.mean()}


@operator(output=OBJECT_SCORES, suite="objects", either=[("objects", "labels")])
def object_scores(
    objects: Array | None, true_objects: Array, labels: Array | None = None, *, separately: bool = False
) -> dict[str, float]:
    """Region and boundary accuracy as DAVIS defines them (Perazzi et al. 2016). All that is not 0 is object.

    Parameters
    ----------
    separately
        Pair each true object with one label of this frame, and average over the true objects.

    Examples
    --------
    >>> object_scores([[1, 1, 0, 0]], [[0, 9, 0, 0]])["iou"]
    0.5
    """
    found = labels if objects is None else objects
    assert found is not None
    whole_labels(found, "objects")
    if not (separately and true_objects.any()):
        return dict(zip(("iou", "boundary_f"), _compare(found != 0, true_objects != 0), strict=True))
    from scipy.optimize import linear_sum_assignment

    ours, theirs = (np.setdiff1d(each, [0]) for each in (found, true_objects))
    if max(len(ours), len(theirs)) > _MOST_OBJECTS:
        raise FoveateError(f"more than {_MOST_OBJECTS} objects cannot be scored separately")
    table = np.reshape(
        [_compare(found == a, true_objects == b) for b in theirs for a in ours], (len(theirs), len(ours), 2)
    )
    means = table[linear_sum_assignment(-table.sum(axis=2))].sum(axis=0) / len(theirs)
    return {"iou": means[0], "boundary_f": means[1]}


def _compare(found: Array, true: Array) -> tuple[float, float]:
    union, tolerance = np.count_nonzero(found | true), ceil(0.008 * np.hypot(*true.shape))
    iou = np.count_nonzero(found & true) / union if union else 1.0
    ours, theirs = (at_corners(cracks_of(each)) != 0 for each in (found, true))
    if not (ours.any() and theirs.any()):
        return iou, float(ours.any() == theirs.any())
    precision, recall = (
        np.mean(distances_to(a)[b] <= tolerance + 1e-4) for a, b in ((theirs, ours), (ours, theirs))
    )
    return iou, float(2 * precision * recall / (precision + recall or 1))

"""Scores of predicted depth (Eigen, Puhrsch and Fergus 2014), and of its uncertainty."""

from typing import Any, Literal

import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.pooling import COUNTS, Pooled, Pooling
from foveate.chunks.variables import Array, Variable, size_text
from foveate.errors import FoveateError
from foveate.ops.depth.lens import in_metres

Protocol = Literal["none", "nyuv2", "kitti"]

SCORES = (
    Variable("rel", "score", "the mean error as a share of the true depth", lower_is_better=True),
    Variable("log10", "score", "the mean error of the common logarithm", lower_is_better=True),
    Variable("rmse", "score", "root mean square error in metres", lower_is_better=True),
    Variable("rmse_log", "score", "the same of the natural logarithm", lower_is_better=True),
    Variable(
        "silog", "score", "100 times the standard deviation of the logarithm's error", lower_is_better=True
    ),
    *(Variable(f"delta{k}", "score", f"the share of pixels within a factor of 1.25^{k}") for k in (1, 2, 3)),
)
UNCERTAINTY = (
    Variable("spearman", "score", "the rank correlation of the variance with the error"),
    Variable(
        "ause", "score", "the area between the sparsification curve and the best one", lower_is_better=True
    ),
)
_RANGES = {"none": (0, np.inf), "nyuv2": (1e-3, 10), "kitti": (1e-3, 80)}
_READS = {"depth": ("predicted_depth", "depth"), "truth": ("truth", "true_depth", "depth")}
# Bins of distance, four to an octave from a quarter of a metre; and the shares of pixels that are removed.
_EDGES, _REMOVED = 2 ** (np.arange(-8, 33) / 4), np.arange(20) / 20


def _scored(depth: Array, truth: Array, protocol: Protocol) -> tuple[Array, Array, Array]:
    """Which pixels count, and their predicted and true depths."""
    truth, (low, high), (height, width) = in_metres(truth, "truth"), _RANGES[protocol], truth.shape
    inside = np.full(truth.shape, protocol == "none")
    if protocol == "nyuv2":
        if truth.shape != (480, 640):
            raise FoveateError(f"NYUv2's crop is for 640x480, not {size_text(truth.shape)}")
        inside[45:471, 41:601] = True
    elif protocol == "kitti":  # Garg's
        inside[
            int(0.40810811 * height) : int(0.99189189 * height),
            int(0.03594771 * width) : int(0.96405229 * width),
        ] = True
    valid = inside & (truth > low) & (truth < high)
    if missing := np.count_nonzero(np.isnan(depth[valid])):
        raise FoveateError(f"the depth is unknown at {missing:,} pixels where the truth is known")
    return valid, depth[valid].astype(np.float64), truth[valid].astype(np.float64)


def pool_depths(counts: Array) -> Pooled:
    pixels, relative, squares, close = counts.sum(axis=0).T
    seen, middles = pixels > 0, np.sqrt(_EDGES[1:] * _EDGES[:-1])
    curve = {
        "distance": middles[seen],
        "rel": relative[seen] / pixels[seen],
        "rmse": np.sqrt(squares[seen] / pixels[seen]),
    }
    total = pixels.sum() or np.nan
    return Pooled(
        {
            "pixel_delta1": close.sum() / total,
            "pixel_rel": relative.sum() / total,
            "pixel_rmse": np.sqrt(squares.sum() / total),
        },
        curve,
    )


@operator(
    output=SCORES,
    suite="depth",
    reads=_READS,
    pointwise=True,
    pooling=Pooling(lambda _: len(_EDGES) - 1, 4, pool_depths),
)
def depth_scores(
    depth: Array,
    truth: Array,
    *,
    protocol: Protocol = "none",
    align: Literal["none", "median", "scale"] = "none",
) -> dict[str, Any]:
    """The errors of predicted depth in metres, over the pixels whose true depth is known.

    Parameters
    ----------
    protocol
        nyuv2 scores Eigen's crop up to 10 m, and kitti Garg's up to 80 m. Predictions are clipped to that
        range.
    align
        Scale the prediction first: to the truth's median, or by least squares.

    Examples
    --------
    >>> depth_scores([1, 3, 9], [1, 2, np.nan])["rel"]
    0.25
    """
    _, found, true = _scored(depth, truth, protocol)
    if not len(true):
        return dict.fromkeys((score.name for score in SCORES), np.nan) | {
            COUNTS: np.zeros((len(_EDGES) - 1, 4))
        }
    if align == "none":
        in_metres(found.clip(0)[None])
    elif (
        scale := np.median(found) / np.median(true) if align == "median" else found @ found / (found @ true)
    ) > 0:
        found /= scale
    found = found.clip(max(_RANGES[protocol][0], 1e-3), _RANGES[protocol][1])
    relative, squares, logs = np.abs(found - true) / true, (found - true) ** 2, np.log(found / true)
    ratios = np.maximum(found / true, true / found)
    bins = (4 * np.log2(true / _EDGES[0])).clip(0, len(_EDGES) - 2).astype(np.intp)
    return {
        "rel": relative.mean(),
        "log10": np.abs(logs).mean() / np.log(10),
        "rmse": np.sqrt(squares.mean()),
        "rmse_log": np.sqrt(np.mean(logs**2)),
        "silog": 100 * logs.std(),
        **{f"delta{k}": np.mean(ratios < 1.25**k) for k in (1, 2, 3)},
        COUNTS: np.transpose(
            [np.bincount(bins, each, len(_EDGES) - 1) for each in (None, relative, squares, ratios < 1.25)]
        ),
    }


def pool_uncertainty(counts: Array) -> Pooled:
    ranked, best = counts[..., :2].sum(axis=0).T / max(counts[:, 0, 2].sum(), 1)
    gain = 1 - ranked[len(ranked) // 2] / (ranked[0] or np.nan)
    return Pooled(
        {"gain_at_half": gain}, {"removed": _REMOVED, "error_by_variance": ranked, "error_at_best": best}
    )


@operator(
    output=UNCERTAINTY,
    suite="uncertainty",
    reads=_READS,
    pooling=Pooling(lambda _: len(_REMOVED), 3, pool_uncertainty),
)
def uncertainty_scores(
    depth: Array, depth_variance: Array, truth: Array, *, protocol: Protocol = "none"
) -> dict[str, Any]:
    """How well the variance ranks the absolute errors.

    The curve is the mean error in metres that is left as the most uncertain pixels are removed.

    Parameters
    ----------
    protocol
        See depth_scores.
    """
    valid, found, true = _scored(depth, truth, protocol)
    if not len(true):
        return {"spearman": np.nan, "ause": np.nan, COUNTS: np.zeros((len(_REMOVED), 3))}
    errors, variances = np.abs(found - true), depth_variance[valid]
    kept, curves, ranks = np.ceil((1 - _REMOVED) * len(errors)).astype(int), [], []
    for values in (variances, errors):
        _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
        # Pixels that tie go in equal shares, and get their mean rank.
        ends, sums = np.r_[0, sizes.cumsum()], np.r_[0, np.bincount(groups, errors).cumsum()]
        curves.append(np.interp(kept, ends, sums) / kept)
        ranks.append((ends[1:] - sizes / 2)[groups])
    spearman = np.corrcoef(*ranks)[0, 1] if np.ptp(variances) and np.ptp(errors) else 0.0
    ause = np.mean(curves[0] - curves[1]) / (errors.mean() or 1)
    return {"spearman": spearman, "ause": ause, COUNTS: np.column_stack([*curves, np.ones(len(kept))])}

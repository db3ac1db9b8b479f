"""From fixations to weights and their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from foveate.chunks.reduction import Columns
from foveate.chunks.runner import Runner
from foveate.chunks.variables import Array
from foveate.ops.saliency.center import center_density, fit_center
from foveate.ops.saliency.mixture import (
    Course,
    Mixture,
    scene_features,
)
from foveate.ops.saliency.weights import bootstrap_weights, mixture_weights
from foveate.studies.selection import conditions

# Fewer fixations than this cannot fix a handful of weights, so such ranks share theirs with the next.
FEWEST = 50
_DRAWS_A_TASK = 2**24


def at_fixations(
    maps: Sequence[str], standard: Sequence[str], threshold: float | None, ranks: int, item: dict[str, Any]
) -> Columns:
    """Each feature's density at each fixation. The centre's follows once its width is known."""
    if not (kept := (item["rank"] >= 1) & (item["rank"] <= ranks)).any():
        return {}
    at = item["y"][kept].astype(np.intp), item["x"][kept].astype(np.intp)
    depth, features = item.get("depth"), [*maps, *standard]
    densities = np.ones((kept.sum(), len(features)), np.float32)
    for name, plane in scene_features(
        {name: item[f"map:{name}"] for name in maps}, depth, standard, threshold
    ):
        densities[:, features.index(name)] = plane[at]
    return {
        "densities": densities,
        "offsets": ((np.stack(at[::-1], axis=1) + 0.5) / item["shape"][::-1] - 0.5).astype(np.float32),
        "rank": item["rank"][kept],
        "condition": conditions(item)[kept],
        "has_depth": np.full(kept.sum(), depth is not None and not np.isnan(depth).all()),
    }


# For each condition and run of ranks that share weights: those ranks, and their fixations' densities.
Stages = list[tuple[str, Array, Array]]


def fit(rows: Columns, features: list[str], center_width: float | None) -> tuple[dict[str, Course], Stages]:
    courses, stages = {}, []
    for condition, own in pd.Series(rows["rank"]).groupby(rows["condition"]).indices.items():
        rank, offsets, densities = (rows[name][own] for name in ("rank", "offsets", "densities"))
        runs = _runs_of_ranks(rank)
        widths = np.full(2, center_width or 0.25)
        if "center" in features:
            column, first = features.index("center"), np.isin(rank, runs[0])
            if not center_width:
                widths = fit_center(offsets[first], np.delete(densities[first], column, axis=1))
            densities[:, column] = center_density(offsets, widths)
        parts = [densities[(rank >= run[0]) & (rank <= run[-1])] for run in runs]
        stages += [(str(condition), run, part) for run, part in zip(runs, parts, strict=True)]
        courses[str(condition)] = Course(
            center_width=widths[0],
            center_height=widths[1],
            ranks=[int(run[0]) for run in runs],
            weights=[mixture_weights(part).tolist() for part in parts],
        )
    return courses, stages


def _runs_of_ranks(rank: Array) -> list[Array]:
    """The ranks that occur, each alone unless it has too few fixations.

    >>> [run.tolist() for run in _runs_of_ranks(np.repeat([1, 3, 4, 5, 6], [90, 60, 30, 30, 5]))]
    [[1], [3], [4, 5, 6]]
    """
    present, counts = np.unique(rank, return_counts=True)
    cuts, held = [], 0
    for at, count in enumerate(counts, 1):
        if (held := held + count) >= FEWEST and counts[at:].sum() >= FEWEST:
            cuts.append(at)
            held = 0
    return np.split(present, cuts)


def _resample(stages: list[tuple[Array, Array]], numbers: range) -> Array:
    return np.stack([bootstrap_weights(densities, weights, numbers) for densities, weights in stages], axis=1)


def weights_table(model: Mixture, stages: Stages, resamples: int, runner: Runner) -> pd.DataFrame:
    fitted = [np.array(list(model.weights(int(run[0]), condition).values())) for condition, run, _ in stages]
    job = [(densities, weights) for (_, _, densities), weights in zip(stages, fitted, strict=True)]
    drawn = np.full((max(resamples, 1), len(stages), len(model.features)), np.nan)
    size = max(20, _DRAWS_A_TASK // sum(len(densities) for densities, _ in job))
    tasks = (range(start, min(start + size, resamples)) for start in range(0, resamples, size))
    runner.map(_resample, job, tasks, drawn.__setitem__, label="bootstrap", total=resamples)
    low, high = np.percentile(drawn, [2.5, 97.5], axis=0)
    rows = [
        (condition, int(rank), *cells, f"{run[0]}-{run[-1]}" if len(run) > 1 else str(rank), len(densities))
        for at, (condition, run, densities) in enumerate(stages)
        for rank in run
        for cells in zip(model.features, fitted[at], low[at], high[at], strict=True)
    ]
    columns = ["condition", "rank", "feature", "weight", "low", "high", "fitted_on_ranks", "fixations"]
    return pd.DataFrame(rows, columns=columns).round(6)

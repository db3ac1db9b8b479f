"""The bare, the equal-weight and the learned model on test items."""

from typing import Any

import numpy as np
import pandas as pd

from foveate.chunks.reduction import Columns
from foveate.chunks.variables import Array
from foveate.ops.saliency.mixture import (
    Mixture,
    mixed,
)
from foveate.ops.saliency.scores import Fixated
from foveate.studies.selection import ALL, conditions
from foveate.studies.statistics import contrasts, means

SCORES = ["auc", "nss", "ig"]


def compared(model: Mixture, ranks: int, item: dict[str, Any]) -> Columns:
    """The three models' mean scores for each condition and rank."""
    maps, condition_of, rows = [item[f"map:{name}"] for name in model.maps], conditions(item), []
    for condition in sorted(set(condition_of) & model.conditions.keys()):
        if not (own := (condition_of == condition) & (item["rank"] >= 1) & (item["rank"] <= ranks)).any():
            continue
        x, y, rank, course = item["x"][own], item["y"][own], item["rank"][own], model.conditions[condition]
        stack = model.stack(maps, item.get("depth"), item["shape"], condition)
        learned = np.empty((len(x), len(SCORES)))
        for stage in np.unique(stages := course.stage(rank)):
            now = stages == stage
            learned[now] = _scores(mixed(stack, course.weights[stage]), x[now], y[now])
        scores = {
            "bare": _scores(maps[0], x, y),
            "equal": _scores(stack.sum(axis=0), x, y),
            "learned": learned,
        }
        for each in np.unique(rank).tolist():
            now = rank == each
            rows += [
                (condition, each, name, now.sum(), *values[now].mean(axis=0))
                for name, values in scores.items()
            ]
    columns = ["condition", "rank", "model", "fixations", *SCORES]
    return {name: np.array(column) for name, column in zip(columns, zip(*rows, strict=True), strict=False)}


def _scores(plane: Array, x: Array, y: Array) -> Array:
    seen = Fixated(plane, x, y)
    return np.stack([seen.ranks.beaten(seen.ranks.pixels), seen.z_scores(), seen.bits_gained()], axis=1)


def comparison(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    keys = ["item", "condition", "model"]
    sums = (
        scores[SCORES].mul(scores["fixations"], axis=0).join(scores[[*keys, "fixations"]]).groupby(keys).sum()
    )
    overall = sums[SCORES].div(sums["fixations"], axis=0).reset_index().assign(rank=ALL)
    by_rank = scores.sort_values(["condition", "rank"], kind="stable").astype({"rank": str})
    tidy = [part.melt([*keys, "rank"], SCORES, "score", "mean") for part in (overall, by_rank)]
    groups = ["condition", "rank", "score"]
    return {
        "scores": scores,
        "comparison": pd.concat(
            [means(part, "mean", [*groups, "model"]) for part in tidy], ignore_index=True
        ),
        "tests": pd.concat(
            [contrasts(part, "mean", "model", groups, "item") for part in tidy], ignore_index=True
        ),
    }

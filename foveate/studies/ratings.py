"""Differential mean opinion scores from absolute category ratings with a hidden reference (ITU-T P.910)."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from foveate.chunks.location import Address
from foveate.chunks.parameters import checked
from foveate.datasets.gaze.table import USUAL
from foveate.datasets.tables import Table, plain
from foveate.errors import FoveateError, some
from foveate.report.findings import Findings, Part, curves, refuse_existing

_USUAL = {
    "observer": USUAL["observer"],
    "source": ("source", "src", "scene", "sequence", "content", "item", "image", "video"),
    "condition": ("condition", "hrc", "codec", "method", "system"),
    "rating": ("rating", "score", "vote", "opinion", "grade", "acr"),
}
_REFERENCES = ("reference", "ref", "hiddenreference", "original", "source", "hrc0", "hrc00")
_WORDS = {"bad": "1", "poor": "2", "fair": "3", "good": "4", "excellent": "5"}
_TABLES = ("dmos", "conditions")


@checked
def study_ratings(
    table: str | PathLike[str],
    out: "Address | None" = None,
    *,
    reference: str | None = None,
    crush: bool = False,
    observer_column: str | None = None,
    source_column: str | None = None,
    condition_column: str | None = None,
    rating_column: str | None = None,
    overwrite: bool = False,
) -> Findings:
    """DMOS with 95 % intervals, from a table with a row per rating: observer, source, condition, and 1 to 5.

    An observer's score is their rating, less their rating of the same source's hidden reference, plus 5.

    Parameters
    ----------
    reference
        The hidden reference's condition. By default one named reference, ref or original.
    crush
        Replace a score d above 5 by 7 d / (2 + d), as the recommendation allows.
    observer_column
        Its heading, if that is not a usual one; likewise the options below.
    """
    refuse_existing(out, [f"{name}.csv" for name in _TABLES], overwrite)
    chosen = dict(zip(_USUAL, (observer_column, source_column, condition_column, rating_column), strict=True))
    ratings = pd.concat(map(_ratings, Table.read(Path(table), _USUAL, list(_USUAL), chosen))).dropna()
    conditions = list(ratings["condition"].unique())
    hidden = [
        name for name in conditions if plain(name) in ([plain(reference)] if reference else _REFERENCES)
    ]
    if len(hidden) != 1:
        raise FoveateError(
            f"{table}: name the hidden reference with --reference; the conditions are {some(conditions, 12)}"
        )
    # Repeated ratings of one stimulus count as one, so that the intervals go by observers.
    own = ratings.groupby(["source", "observer", "condition"], sort=False)["rating"].mean().reset_index()
    baseline = (
        own[own["condition"] == hidden[0]].drop(columns="condition").rename(columns={"rating": "hidden"})
    )
    own = own[own["condition"] != hidden[0]].merge(baseline, how="left")
    if own.empty:
        raise FoveateError(f"{table}: holds no condition besides the reference")
    for row in own[own["hidden"].isna()].itertuples():
        raise FoveateError(
            f"{table}: observer {row.observer!r} has no rating of the reference of {row.source!r}"
        )
    score = own["rating"] - own["hidden"] + 5
    own["dmos"] = score.mask(crush & (score > 5), 7 * score / (2 + score))
    pooled = own.groupby(["condition", "observer"], sort=False)[["dmos", "rating"]].mean().reset_index()
    tables = {"dmos": _summary(own, ["source", "condition"]), "conditions": _summary(pooled, ["condition"])}
    note = (
        "5 is as good as the reference. Intervals are Student's, over the observers; one observer gives none."
    )
    parts = [
        Part(
            "By condition",
            note,
            tables["conditions"],
            curves(tables["conditions"].assign(all=""), "condition", "dmos", "all", "all"),
        ),
        Part(
            "By source",
            note,
            tables["dmos"],
            curves(tables["dmos"].assign(all=""), "condition", "dmos", "all", "source"),
        ),
    ]
    lead = (
        f"{len(ratings):,} ratings by {ratings['observer'].nunique():,} observers, against the reference "
        f"{hidden[0]!r}."
    )
    findings = Findings("Subjective quality", lead, "", tables, tables["conditions"], parts)
    if out is not None:
        findings.write(out)
    return findings


def _ratings(rows: Table) -> pd.DataFrame:
    cells = rows.cells["rating"]
    cells[:] = [_WORDS.get(cell.lower(), cell) for cell in cells]
    rating = rows.numbers(["rating"], None)["rating"]
    for row in np.flatnonzero((rating < 1) | (rating > 5)).tolist():
        raise rows.error("rating", row, f"{cells[row]!r} is not from 1 to 5")
    for role in ("observer", "source", "condition"):
        for row in np.flatnonzero(rows.cells[role] == "").tolist():
            raise rows.error(role, row, "is empty")
    # One name typed in two ways is one name.
    names = {role: pd.Series(rows.cells[role], dtype=str) for role in ("observer", "source", "condition")}
    return pd.DataFrame(
        {role: each.groupby(each.str.casefold()).transform("first") for role, each in names.items()}
        | {"rating": rating}
    )


def _summary(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = scores.groupby(by, sort=False)
    table = groups.agg(dmos=("dmos", "mean"), mos=("rating", "mean"), observers=("dmos", "size"))
    half = groups["dmos"].sem() * stats.t.ppf(0.975, table["observers"] - 1)
    return table.assign(low=table["dmos"] - half, high=table["dmos"] + half)[
        ["dmos", "low", "high", "mos", "observers"]
    ].reset_index()

"""Fitting the time-dependent mixture to a store, and testing it on other items."""

from functools import partial
from typing import Annotated, get_args

import numpy as np
import pandas as pd
from annotated_types import Interval

from foveate.api import Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import Several, checked
from foveate.chunks.reduction import Columns as Columns
from foveate.chunks.runner import Runner as Runner
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.cluster import Cluster, connect
from foveate.errors import FoveateError, located
from foveate.ops.saliency.center import center_density as center_density
from foveate.ops.saliency.center import fit_center as fit_center
from foveate.ops.saliency.features import Metres
from foveate.ops.saliency.mixture import (
    FILE,
    OF_DEPTH,
    Mixture,
    Standard,
    Width,
)
from foveate.ops.saliency.mixture import Course as Course
from foveate.ops.saliency.mixture import mixed as mixed
from foveate.ops.saliency.mixture import scene_features as scene_features
from foveate.ops.saliency.scores import Fixated as Fixated
from foveate.ops.saliency.weights import bootstrap_weights as bootstrap_weights
from foveate.ops.saliency.weights import mixture_weights as mixture_weights
from foveate.report.findings import Findings, Part, curves, refuse_existing
from foveate.studies.mixture.comparison import SCORES, compared, comparison
from foveate.studies.mixture.fitting import FEWEST, at_fixations, fit, weights_table
from foveate.studies.selection import ALL, fixated, reduction, usual_model
from foveate.studies.selection import conditions as conditions
from foveate.studies.statistics import contrasts as contrasts
from foveate.studies.statistics import means as means

_TABLES = ("weights", "scores", "comparison", "tests")


@checked
def train_mixture(
    store: Address,
    out: "Address | None" = None,
    *,
    maps: Several[str] = (),
    without: Several[Standard] = (),
    threshold: Metres | None = None,
    center_width: Width | None = None,
    ranks: Annotated[int, Interval(ge=1, le=1000)] = 24,
    resamples: Annotated[int, Interval(ge=0, le=100_000)] = 1000,
    test: str | None = None,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> Findings:
    """Learn how saliency, the centre, depth and chance share in guiding each successive fixation.

    The weights are fitted for each viewing condition, and compared on other items with the first map alone
    and with equal weights. By default the splits train and test serve, or else every second item.

    Parameters
    ----------
    maps
        A stored map, or an operator such as aim. May be repeated. By default saliency, or else itti.
    without
        Leave out one of the standard features. May be repeated.
    threshold
        Split foreground from background at this many metres, not at half each scene's depth range.
    center_width
        The centre's standard deviation as a share of each side. By default it is fitted on first fixations.
    ranks
        The last fixation rank to fit and to test.
    resamples
        Of the fixations, for the weights' intervals.
    test
        The split to compare on, or none to fit on all selected items.
    """
    refuse_existing(out, [FILE, *(f"{name}.csv" for name in _TABLES)], overwrite)
    opened = Store.open(store)
    maps = list(dict.fromkeys(maps)) or [usual_model(opened)]
    fitted, tested = _divided(opened, split, items, test)
    with located(opened.location):
        has_depth = "depth" in opened.variables and opened.has("depth")[fitted].any()
        if threshold and not has_depth:
            raise FoveateError("--threshold needs depth; `foveate add STORE depth FOLDER` adds it")
        absent = {*without, *(() if has_depth else OF_DEPTH)}
        standard = [name for name in get_args(Standard) if name not in absent]
        for name in set(maps) & set(standard):
            raise FoveateError(f"{name!r} is a standard feature, so it is in the mixture already")
        read = partial(reduction, opened, needed=("x", "y", "rank", "shape"), maps=maps)
        optional = ["condition", *["depth"] * bool(set(standard) & set(OF_DEPTH))]
        fitting = read(fixated(opened, fitted), optional=optional)
        testing = read(fixated(opened, tested), optional=optional) if len(tested) else None

    with connect(cluster, workers, progress=progress) as runner, located(opened.location):
        rows = fitting.rows(partial(at_fixations, maps, standard, threshold, ranks), runner, "gather")
        if not rows:
            raise FoveateError(f"no fixation has a rank from 1 to {ranks}")
        courses, stages = fit(rows, [*maps, *standard], center_width)
        model = Mixture(maps=maps, standard=standard, threshold=threshold, conditions=courses)
        tables = {"weights": weights_table(model, stages, resamples, runner)}
        if testing and (scores := testing.rows(partial(compared, model, ranks), runner, "compare")):
            tables |= comparison(pd.DataFrame(scores | {"item": testing.names[scores["item"]]}))

    lead = f"Fitted on {len(rows['rank']):,} fixations on {len(fitting.source):,} items"
    lead += (
        f", and tested on {tables['scores']['item'].nunique():,} other items." if "scores" in tables else "."
    )
    if "depth" in optional and (lacking := len(fitting.source) - len(set(rows["item"][rows["has_depth"]]))):
        lead += f" {lacking:,} of the fitted items have no known depth, so their depth features are uniform."
    findings = _findings(model, tables, lead, opened.group.attributes.get("credit", ""), resamples)
    if out is not None:
        model.save(Location.of(out) / FILE)
        findings.write(out, _TABLES)
    return findings


def _divided(store: Store, split: Names, items: Names, test: str | None) -> tuple[Array, Array]:
    """The items to fit on, and those to test on. None is in both."""
    splits = set(store.column("split").tolist()) if "split" in store else set()
    chosen = store.select(split, items)
    if test == "none":
        return chosen, chosen[:0]
    if test is None and "test" in splits:
        tested = store.select("test")
        if not (split or items):
            return store.select("train") if "train" in splits else np.setdiff1d(chosen, tested), tested
        if not np.isin(chosen, tested).any():
            return chosen, tested
    if test is None:
        with located(store.location):
            chosen = fixated(store, chosen)
        return chosen[::2], chosen[1::2]
    tested = store.select(test)
    if not len(chosen := np.setdiff1d(chosen, tested)):
        raise FoveateError(f"all the selected items are in the split {test!r}, so none is left to fit on")
    return chosen, tested


def _findings(
    model: Mixture, tables: dict[str, pd.DataFrame], lead: str, credit: str, resamples: int
) -> Findings:
    weights = tables["weights"]
    keys = ["condition", "rank", "fitted_on_ranks", "fixations"]
    headline = weights.set_index([*keys, "feature"])["weight"].unstack()[model.features]
    headline = headline.droplevel("rank").reset_index(allow_duplicates=True).drop_duplicates()
    note = f"Bands are 95 % intervals from {resamples:,} resamples of the fixations. " * bool(resamples)
    note += f"Ranks with fewer than {FEWEST} fixations share their weights with their neighbours."
    if "center" in model.standard:
        widths = (
            f"{each.center_width:.3f} and {each.center_height:.3f} ({name})"
            for name, each in model.conditions.items()
        )
        note += (
            f" The centre's standard deviations, as shares of the width and height, are {', '.join(widths)}."
        )
    parts = [
        Part("Weights over rank", note, headline, curves(weights, "rank", "weight", "feature", "condition"))
    ]
    if "comparison" in tables:
        compared_means, tests = tables["comparison"], tables["tests"]
        by_rank = compared_means[compared_means["rank"] != ALL].astype({"rank": int})
        # The last ranks occur on a few items, and their noise would fill the plot.
        by_rank = by_rank[by_rank["n"] >= by_rank["n"].max() / 10]
        by_rank = by_rank.assign(panel=by_rank["score"] + ", " + by_rank["condition"])
        overall = compared_means[compared_means["rank"] == ALL]
        headline = overall.pivot(index=["condition", "model"], columns="score", values="mean")[
            SCORES
        ].reset_index()
        note = (
            f"On the test items: {model.maps[0]} alone (bare), all features weighted equally, and the "
            "learned weights. "
            "ig is the log likelihood over the uniform density, in bits per fixation. Scores are per "
            "item, then "
            "averaged, with 95 % intervals over the items. The table pools all ranks."
        )
        parts.append(Part("Comparison", note, headline, curves(by_rank, "rank", "mean", "model", "panel")))
        note = "The second model less the first, by t-tests paired over items. tests.csv also has each rank."
        parts.append(Part("Paired tests", note, tests[tests["rank"] == ALL].drop(columns="rank")))
    return Findings("Time-dependent mixture", lead, credit, tables, headline, parts, model)

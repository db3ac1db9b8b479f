"""The behavioural studies of Gautier (2012, sections 2.4 and 2.5), for any store with fixations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Gt, Interval
from xxhash import xxh3_64_intdigest

from foveate import ops
from foveate.api import Names
from foveate.chunks.location import Address
from foveate.chunks.parameters import Several, checked
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.cluster import Cluster, connect
from foveate.errors import FoveateError, located
from foveate.ops.gaze.density import one_degree
from foveate.ops.gaze.depth import fixated_depth
from foveate.report.findings import Findings, Part, curves, refuse_existing
from foveate.studies.selection import ALL, conditions, fixated, reduction, usual_model
from foveate.studies.statistics import anova, contrasts, means

_PERIODS = ("early", "middle", "late")
_MOST_CONDITIONS = 12
_SIGMAS_IN_FWHM = 2.3548
_COLUMNS = {
    "congruency": ["item", "condition", "fixations", "congruency"],
    "similarity": ["item", "pair", "fixations", "auc"],
    "periods": ["item", "condition", "observer", "period", "distance", "depth"],
    "models": ["item", "condition", "period", "model", "auc"],
}
_TABLES = (*_COLUMNS, "anova", "tests")

Row = tuple[Any, ...]


@checked
def study_gaze(
    store: Address,
    out: "Address | None" = None,
    *,
    maps: Several[str] = (),
    period: Annotated[int, Interval(ge=1, le=10**6)] | None = None,
    pixels_per_degree: Annotated[float, Gt(0), Interval(le=1000)] | None = None,
    degree_is: Literal["sigma", "fwhm"] = "sigma",
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> Findings:
    """Study how observers agree, how conditions differ, and the centre and depth biases over time.

    Parameters
    ----------
    maps
        A stored map, or an operator such as aim, to score beside its block-shuffled control. May be repeated.
        By default saliency, or else itti; none leaves this part out.
    period
        Fixations in each of the early, middle and late periods. By default 10, or a third of the usual
        scanpath if that is less.
    pixels_per_degree
        By default the store's, or else 24.
    degree_is
        Whether one degree is the standard deviation of the densities' blur, or its full width at half
        maximum.
    """
    refuse_existing(out, [f"{name}.csv" for name in _TABLES], overwrite)
    opened = Store.open(store)
    maps = list(dict.fromkeys(maps)) or [usual_model(opened)]
    maps = [name for name in maps if name != "none"]
    positions = opened.select(split, items)
    with located(opened.location):
        needed, optional = (
            ("x", "y", "observer", "rank", "shape"),
            ("condition", "depth", "pixels_per_degree"),
        )
        reading = reduction(opened, fixated(opened, positions), needed, optional, maps)
        fixations = reading.source.fixations
        assert fixations
        if (
            "condition" in reading.inputs
            and (count := len(set(fixations.gather("condition")))) > _MOST_CONDITIONS
        ):
            raise FoveateError(f"{count} conditions are past this study's limit of {_MOST_CONDITIONS}")
    # Half of all fixations come before the middle of a scanpath of the usual length.
    period = period or int(np.clip(round((2 * np.median(fixations.gather("rank")) - 1) / 3), 1, 10))
    analysis = _Analysis(maps, period, pixels_per_degree, 1 if degree_is == "sigma" else 1 / _SIGMAS_IN_FWHM)
    with connect(cluster, workers, progress=progress) as runner, located(opened.location):
        found = reading.each(analysis.of_item, runner, "gaze")
    tables = {
        name: pd.DataFrame([row for item in found for row in item[name]], columns=columns)
        for name, columns in _COLUMNS.items()
    }
    known = reading.source.columns.get("pixels_per_degree", np.full(len(found), np.nan))
    assumed = 0 if pixels_per_degree else int(np.isnan(known).sum())
    lead = f"{fixations.counts.sum():,} fixations on {len(found):,} items, in periods of {period} fixations."
    if assumed:
        lead += f" The viewing geometry of {assumed:,} items is unknown, so 24 pixels a degree are assumed."
    findings = _findings(tables, lead, opened.group.attributes.get("credit", ""), analysis)
    if out is not None:
        findings.write(out, _TABLES)
    return findings


@dataclass(frozen=True)
class _Analysis:
    """What workers do with an item. `blur` is the densities' standard deviation in degrees."""

    maps: Sequence[str]
    period: int
    pixels_per_degree: float | None
    blur: float

    @property
    def firsts(self) -> dict[str, float]:
        return {f"first {count}": count for count in (self.period, 2 * self.period)} | {ALL: np.inf}

    def of_item(self, item: dict[str, Any]) -> dict[str, list[Row]]:
        degree = self.pixels_per_degree or one_degree(item.get("pixels_per_degree"))
        condition = conditions(item)
        viewed = item | {
            "degree": degree,
            "under": {name: condition == name for name in sorted(set(condition))},
        }
        parts = (
            self._congruency(viewed),
            self._similarity(viewed),
            self._periods(viewed),
            self._models(viewed),
        )
        return {
            name: [(item["name"], *row) for row in rows] for name, rows in zip(_COLUMNS, parts, strict=True)
        }

    def _density(self, item: dict[str, Any], own: Array) -> Array:
        return ops.fixation_density(
            item["shape"], item["x"][own], item["y"][own], sigma=self.blur * item["degree"]
        )

    def _by_period(self, item: dict[str, Any]) -> Iterator[tuple[str, str, Array]]:
        for (condition, under), (number, period) in product(item["under"].items(), enumerate(_PERIODS)):
            if (own := under & ((item["rank"] - 1) // self.period == number)).any():
                yield condition, period, own

    def _congruency(self, item: dict[str, Any]) -> Iterator[Row]:
        for (condition, under), (label, last) in product(item["under"].items(), self.firsts.items()):
            x, y, observer = (item[name][under & (item["rank"] <= last)] for name in ("x", "y", "observer"))
            if len(set(observer)) > 1:
                yield (
                    condition,
                    label,
                    ops.congruency(item["shape"], x, y, observer, sigma=self.blur * item["degree"]),
                )

    def _similarity(self, item: dict[str, Any]) -> Iterator[Row]:
        for label, last in self.firsts.items() if len(item["under"]) > 1 else ():
            early = {condition: under & (item["rank"] <= last) for condition, under in item["under"].items()}
            densities = {condition: self._density(item, own) for condition, own in early.items() if own.any()}
            for reference, other in combinations(densities, 2):
                if np.ptp(densities[reference]):
                    yield (
                        f"{other} against {reference}",
                        label,
                        ops.map_auc(densities[other], densities[reference]),
                    )

    def _periods(self, item: dict[str, Any]) -> Iterator[Row]:
        (height, width), x, y = item["shape"], item["x"], item["y"]
        distance = np.hypot(x - width / 2, y - height / 2) / item["degree"]
        known = item.get("depth") is not None
        depth = fixated_depth(item["depth"], x, y, item["degree"]) if known else np.full(len(x), np.nan)
        for condition, period, own in self._by_period(item):
            for observer in dict.fromkeys(item["observer"][own]):
                theirs = own & (item["observer"] == observer)
                depths = depth[theirs & ~np.isnan(depth)]
                yield (
                    condition,
                    observer,
                    period,
                    distance[theirs].mean(),
                    depths.mean() if len(depths) else np.nan,
                )

    def _models(self, item: dict[str, Any]) -> Iterator[Row]:
        planes, seed = {}, xxh3_64_intdigest(item["name"].encode())
        for name in self.maps:
            planes[name] = item[f"map:{name}"]
            planes[f"{name}, shuffled"] = ops.block_shuffle(planes[name], seed=seed)
        for condition, period, own in self._by_period(item) if planes else ():
            if np.ptp(density := self._density(item, own)):
                for name, plane in planes.items():
                    yield condition, period, name, ops.map_auc(plane, density, area=0.3)


def _in_order(table: pd.DataFrame, column: str, order: Sequence[str]) -> pd.DataFrame:
    return table.sort_values(column, key=lambda values: values.map(list(order).index), kind="stable")


def _findings(tables: dict[str, pd.DataFrame], lead: str, credit: str, analysis: _Analysis) -> Findings:
    congruency, similarity = (
        _in_order(tables[name], "fixations", list(analysis.firsts)) for name in ("congruency", "similarity")
    )
    periods, models = (_in_order(tables[name], "period", _PERIODS) for name in ("periods", "models"))
    parts, tests, effects = [], [], []

    def add(
        heading: str, note: str, table: pd.DataFrame, value: str, x: str, line: str, panel: str = ""
    ) -> None:
        if table[value].notna().any():
            summary = means(table, value, [*filter(None, [panel]), line, x])
            shown = summary.assign(panel=summary[panel] if panel else "")
            parts.append(Part(heading, note, summary, curves(shown, x, value, line, "panel")))

    def compare(
        table: pd.DataFrame, value: str, between: str, within: str, paired_by: str | None = None
    ) -> None:
        found = contrasts(table, value, between, [within], paired_by).rename(columns={within: "within"})
        tests.extend([found.assign(measure=value)[["measure", *found]]] * bool(len(found)))

    note = (
        "The share of each observer's fixations within the top quarter of the others' density; chance is "
        "0.25."
    )
    add("Congruency between observers", note, congruency, "congruency", "fixations", "condition")
    if congruency.empty:
        parts.append(
            Part("Congruency between observers", "Left out: no item has two observers in one condition.")
        )
    compare(congruency, "congruency", "condition", "fixations", "item")
    compare(congruency, "congruency", "fixations", "condition", "item")

    note = "How well one condition's density tells the top fifth of the other's from the rest; chance is 0.5."
    add("Similarity between conditions", note, similarity, "auc", "fixations", "pair")
    compare(similarity.rename(columns={"auc": "similarity"}), "similarity", "fixations", "pair", "item")

    unit = "One value is an observer's mean over a period on an item."
    for heading, value, note in (
        ("Distance to the centre", "distance", f"In degrees. {unit}"),
        ("Fixated depth", "depth", f"In metres, over the known pixels of a square of one degree. {unit}"),
    ):
        if periods[value].notna().any():
            add(heading, note, periods, value, "period", "condition")
            found = anova(periods, value, ["condition", "period"])
            effects.append(found.assign(measure=value)[["measure", *found]])
            compare(periods, value, "condition", "period")
            compare(periods, value, "period", "condition")

    note = (
        "How well each map tells the top 30 % of the observers' density from the rest. Shuffled in blocks "
        "of 64"
    )
    add(
        "Models and their controls",
        f"{note} pixels, it should be near 0.5.",
        models,
        "auc",
        "period",
        "model",
        "condition",
    )

    tables = {name: table for name, table in tables.items() if len(table)}
    if effects:
        tables["anova"] = pd.concat(effects, ignore_index=True)
        parts.append(
            Part(
                "Analysis of variance",
                "By condition and period, with type II sums of squares.",
                tables["anova"],
            )
        )
    if tests:
        tables["tests"] = pd.concat(tests, ignore_index=True)
        note = (
            "The second less the first. Congruency and similarity are paired over items; the others use "
            "Welch's test."
        )
        note += " Bonferroni's correction covers one measure's comparisons of one factor."
        parts.append(Part("Bonferroni t-tests", note, tables["tests"]))
    return Findings("Gaze study", lead, credit, tables, tables.get("anova"), parts)

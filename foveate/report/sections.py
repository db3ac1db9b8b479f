"""What each section of the report shows."""

import platform
from collections import defaultdict
from importlib.metadata import version
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from foveate import __version__
from foveate.chunks.source import Source
from foveate.chunks.steps import Value, computed, lineage
from foveate.cluster.grid import Axis
from foveate.errors import FoveateError, some
from foveate.report.drawing import COLOURS, figure_uri, overlay_uri, short
from foveate.report.gallery import drawn_inputs
from foveate.report.ranking import RESAMPLES, Ranking

Content = dict[str, Any] | None

_MOST_ROWS = 100
_MOST_PLOTTED = 20
_MOST_PANELS = 12
_EXAMPLES = 4
_LIBRARIES = ("numpy", "numba", "dask", "distributed", "zarr", "opencv-contrib-python-headless")


def ranking(ranked: Ranking) -> Content:
    if not len(ranked.order):
        return {"rows": []}
    scores = ranked.results.sweep.grid.scores
    names = [ranked.score, *(name for name in scores if name != ranked.score)]
    best = {
        name: (np.fmin if scores[name].lower_is_better else np.fmax).reduce(ranked.estimates[name].mean)
        for name in names
    }
    places = range(min(len(ranked.order), _MOST_ROWS))
    return {
        "columns": [(name, scores[name].lower_is_better, best[name]) for name in names],
        "rows": [
            (ranked.label(place), [[a[place] for a in ranked.estimates[name]] for name in names])
            for place in places
        ],
        "ceiling": _ceiling(ranked, names),
        "hidden": len(ranked.order) - len(places),
        "unranked": len(ranked.results.sweep.grid.distinct) - len(ranked.order),
        "used": len(ranked.items),
        "figure": _interval_plot(ranked),
    }


def _ceiling(ranked: Ranking, names: list[str]) -> Content:
    if not (values := list(ranked.results.ceiling.values())):
        return None
    cells = [
        [array[0] for array in ranked.ceiling[name]] if name in ranked.ceiling else [None] * 3
        for name in names
    ]
    return {"cells": cells, "used": int(np.isfinite(values)[:, ranked.items].any(axis=0).sum())}


def _interval_plot(ranked: Ranking) -> str:
    mean, low, high = (array[:_MOST_PLOTTED] for array in ranked.estimates[ranked.score])
    grid = ranked.results.sweep.grid
    figure = Figure((11, 0.7 + 0.24 * (len(mean) + bool(ranked.ceiling))))
    axes = figure.subplots()
    axes.hlines(range(len(mean)), low, high, color=COLOURS[0], linewidth=2)
    axes.plot(mean, range(len(mean)), "o", color=COLOURS[0])
    axes.set_yticks(range(len(mean)), [short(grid.brief(ranked.order[place])) for place in range(len(mean))])
    if ceiling := ranked.ceiling.get(ranked.score):
        axes.axvline(ceiling.mean[0], color=COLOURS[1], linestyle="--", label="human ceiling")
        figure.legend(loc="outside upper right", frameon=False)
    axes.set(xlabel=ranked.score, ylim=(len(mean) - 0.4, -0.6))
    return figure_uri(figure)


def differences(ranked: Ranking) -> Content:
    if len(ranked.order) < 2:
        return None
    wins = (ranked.leads > 0).mean(axis=0)
    rows = [
        (ranked.label(place), [array[place] for array in ranked.paired], wins[place])
        for place in range(1, min(len(ranked.order), _MOST_ROWS))
    ]
    return {"first": ranked.label(0), "rows": rows}


def parameters(ranked: Ranking) -> Content:
    axes = [axis for axis in ranked.results.sweep.grid.axes if axis.is_numeric and len(axis.values) > 1]
    figures = [(axis.name, *plot) for axis in axes if (plot := _curves(ranked, axis))]
    return {"figures": figures} if figures else None


def _curves(ranked: Ranking, axis: Axis) -> tuple[str, int] | None:
    """A panel per score and a line per setting of the other axes, and how many lines are left out."""
    grid = ranked.results.sweep.grid
    lines: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for place, number in enumerate(ranked.order):
        if axis.name in (settings := grid.settings(number)):
            lines[grid.brief(number, without=axis.name)].append((settings[axis.name], place))
    if not lines:
        return None
    scores = [each for each in ranked.estimates.items() if np.isfinite(each[1].mean).any()][:_MOST_PANELS]
    columns, rows = min(4, len(scores)), -(-len(scores) // 4)
    figure = Figure((max(5.5, 2.75 * columns), 0.5 + 2.2 * rows))
    for at, (name, (mean, low, high)) in enumerate(scores, 1):
        panel = figure.add_subplot(rows, columns, at)
        for colour, points in zip(COLOURS, lines.values(), strict=False):
            x, places = map(list, zip(*sorted(points), strict=True))
            panel.fill_between(x, low[places], high[places], color=colour, alpha=0.15, linewidth=0)
            panel.plot(x, mean[places], "o-", color=colour, markersize=3)
        panel.set(title=name + " \u2193" * grid.scores[name].lower_is_better, xlabel=axis.name)
        if axis.coordinate.min() > 0 and axis.coordinate.max() > 50 * axis.coordinate.min():
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
    labels = [short(label) for label in lines][: len(COLOURS)]
    figure.legend(
        figure.axes[0].lines,
        labels,
        loc="outside upper center",
        ncols=min(columns, 140 // (8 + max(map(len, labels)))),
        frameon=False,
    )
    return figure_uri(figure), len(lines) - len(labels)


def examples(ranked: Ranking) -> Content:
    sweep = ranked.results.sweep
    if not len(ranked.order) or "bpp" in sweep.grid.scores or "image" not in sweep.store.variables:
        return None
    values = ranked.values(ranked.score)[:, 0]
    order = np.argsort(-ranked.sign * values, kind="stable")
    count = min(_EXAMPLES, (len(order) + 1) // 2)
    scorer = sweep.grid.configurations[ranked.order[0]].scores[ranked.score].step
    assert scorer
    if "reference" in scorer.inputs or drawn_inputs(scorer):
        return None  # crops or the gallery show these better
    maps = (
        value
        for value in scorer.inputs.values()
        if value.variable.kind == "map" and value.key != ("", "image")
    )
    shown = next(maps, None)
    fixations = {"x", "y"} if "fixation_x" in sweep.store else set()
    try:
        source = Source.of(sweep.store, sweep.source.positions, {"image", *fixations, *scorer.sources})
    except FoveateError:
        return None  # the store was written to while the sweep ran; the scores stand

    def pictures(rows: Any) -> list[tuple[str, float, str | None]]:
        return [
            (sweep.names[ranked.items[row]], values[row], _picture(source, ranked.items[row], shown))
            for row in rows
        ]

    groups = {"Best": pictures(order[:count]), "Worst": pictures(order[count:][::-1][:count])}
    return {"first": ranked.label(0), "groups": groups, "has_map": bool(shown), "has_dots": bool(fixations)}


def _picture(source: Source, item: int, shown: Value | None) -> str | None:
    """Maps are not kept, so this item's is computed again."""
    (get,) = source.getters(np.array([item]))
    x, y = (get(axis) if source.fixations else np.empty(0) for axis in "xy")
    try:
        return overlay_uri(get("image"), computed(shown, get) if shown else None, x, y)
    except FoveateError:
        return None  # an operator may need what only the workers have


def failures(ranked: Ranking) -> Content:
    grouped = defaultdict(list)
    for failure in ranked.results.failures:
        grouped[failure.item, failure.cause].append(failure.configuration)
    grid = ranked.results.sweep.grid
    rows = [
        (
            item,
            "all" if len(numbers) == len(grid.distinct) else some([f"[{grid.label(n)}]" for n in numbers], 2),
            cause,
        )
        for (item, cause), numbers in list(grouped.items())[:_MOST_ROWS]
    ]
    return {"rows": rows, "hidden": len(grouped) - len(rows)} if rows else None


def method(ranked: Ranking) -> Content:
    sweep = ranked.results.sweep
    used: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    operators = {}
    for step in lineage(sweep.grid.scorers):
        operators[step.operator.name] = step.operator
        for name, value in step.settings.items():
            used[step.operator.name][name][str(value)] = None
        for name in sorted({*step.operator.optional_maps} - {"others"}):
            used[step.operator.name][name][step.inputs[name].origin if name in step.inputs else "none"] = None
    steps = [
        (
            name,
            operator.version,
            operator.summary,
            [f"{key} = {some(list(values), 12)}" for key, values in used[name].items()],
        )
        for name, operator in operators.items()
    ]
    fixations = sweep.store.group.arrays.get("fixation_item")
    selection = [f"split {', '.join(sweep.definition.split)}"] * bool(sweep.definition.split)
    selection += [f"items {some(sweep.definition.items)}"] * bool(sweep.definition.items)
    return {
        "store": sweep.store.location.path.rpartition("/")[2],
        "selection": "; ".join(selection) or "all items",
        "fixations": (fixations["shape"][0], fixations["attributes"]["dropped"]) if fixations else None,
        "steps": steps,
        "scores": {
            name: variable.meaning for name, variable in sweep.grid.scores.items() if variable.meaning
        },
        "resamples": RESAMPLES,
        "versions": {"Foveate": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    }

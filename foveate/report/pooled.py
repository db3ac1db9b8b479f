"""Scores of all items together, with their curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foveate.chunks.pooling import Pooled
from foveate.report.drawing import COLOURS, figure_uri, short
from foveate.report.ranking import Ranking

_MOST_ROWS, _MOST_LINES = 100, 3 * len(COLOURS)


def pooled(ranked: Ranking) -> dict[str, Any] | None:
    grid, tables = ranked.results.sweep.grid, []
    for results in ranked.results.pooled:
        order = sorted(
            set(grid.distinct) & results.keys(), key=lambda at: (-next(iter(results[at].scores.values())), at)
        )
        names = list(dict.fromkeys(name for at in order for name in results[at].scores))
        rows = [
            (grid.label(at), [results[at].scores.get(name) for name in names]) for at in order[:_MOST_ROWS]
        ]
        tables.append(
            (names, rows, _plot({short(grid.brief(at)): results[at] for at in order[:_MOST_LINES]}))
        )
    return {"tables": tables} if tables else None


def _plot(results: dict[str, Pooled]) -> str | None:
    columns = next(iter(results.values())).curve
    along = next(iter(columns))
    if "recall" in columns:
        panels = [("recall", "precision")]
    elif "tpr" in columns:
        panels = [("false_positives", "tpr")]
    elif any(len(each.curve[along]) > 1 for each in results.values()):
        panels = [(along, name) for name in columns if name != along]
    else:
        return None
    figure = Figure((11, 3.6) if len(panels) > 1 else (8, 5))
    for axes, (x, y) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for line, (label, each) in enumerate(results.items()):
            # Where nothing is found, precision has no meaning.
            shown = (each.curve[x] > 0) | (x != "recall")
            style = "o" if shown.sum() < 2 else ("-", "--", ":")[line // len(COLOURS)]
            axes.plot(
                each.curve[x][shown],
                each.curve[y][shown],
                style,
                color=COLOURS[line % len(COLOURS)],
                label=label,
            )
        axes.set(xlabel=x, ylabel=y)
        if x == "recall":
            _equal_f(axes)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure_uri(figure)


def _equal_f(axes: Axes) -> None:
    for f in np.arange(2, 10) / 10:
        recall = np.linspace(f / (2 - f), 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="#cccccc", linewidth=0.7, zorder=1)
        axes.text(1.005, f / (2 - f), f"F {f:.1f}", color="#888888", fontsize=7, va="center")
    axes.grid(False)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")

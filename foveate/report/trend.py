"""A scheduled job's history as a page."""

from collections import defaultdict
from datetime import tzinfo
from typing import Any

from matplotlib import dates
from matplotlib.figure import Figure

from foveate.cluster.history import History
from foveate.report.drawing import COLOURS, figure_uri, short, styled
from foveate.report.templating import render_template

_MOST_RUNS_LISTED = 200
_MOST_PANELS = 12


def render_trend(title: str, history: History, zone: tzinfo) -> str:
    with styled():
        figure = _trend(history, zone)
    hidden = max(0, len(history.latest.means) - len(COLOURS)) if history.latest else 0
    runs = history.runs[::-1][:_MOST_RUNS_LISTED]
    return render_template(
        "history.html", title=f"History of {title}", figure=figure, hidden=hidden, runs=runs, zone=zone
    )


def _trend(history: History, zone: tzinfo) -> str | None:
    """A panel per score, and a line for each of the configurations that lead now."""
    if not history.latest:
        return None
    labels = list(history.latest.means)[: len(COLOURS)]
    scores = list(history.latest.means[labels[0]])[:_MOST_PANELS]
    lines: dict[tuple[str, str], list[tuple[Any, float]]] = defaultdict(list)
    for point in history.points:
        lines[point.score, point.configuration].append((point.time, point.mean))
    columns, rows = min(2, len(scores)), -(-len(scores) // 2)
    figure = Figure((11, 0.6 + 2.2 * rows))
    for at, score in enumerate(scores, 1):
        panel = figure.add_subplot(rows, columns, at)
        for colour, label in zip(COLOURS, labels, strict=False):
            points = lines[score, label]
            panel.plot(
                [time for time, _ in points], [mean for _, mean in points], "o-", color=colour, markersize=3
            )
        panel.set_title(score + " \u2193" * (score in history.latest.lower_is_better))
        panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone, minticks=3, maxticks=8))
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    figure.legend(
        figure.axes[0].lines, list(map(short, labels)), loc="outside upper center", ncols=4, frameon=False
    )
    return figure_uri(figure)

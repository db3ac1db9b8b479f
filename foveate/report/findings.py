"""What a study found: tables, and a page of parts that each have a note, a figure and a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from foveate import __version__
from foveate.chunks.location import Address, Location
from foveate.datasets.export import refuse_existing_files
from foveate.datasets.spreadsheet import write_csv
from foveate.report.drawing import COLOURS, figure_uri, short, styled
from foveate.report.templating import render_template

REPORT = "report.html"

_MOST_ROWS = 200
_MOST_PANELS = 12


@dataclass(frozen=True)
class Part:
    """`pictures` are captions with data URIs, and `link` is a text with the page that it leads to."""

    heading: str
    note: str
    table: pd.DataFrame | None = None
    figure: Callable[[], Figure] | None = None
    pictures: Sequence[tuple[str, str]] = ()
    wide: bool = False
    link: tuple[str, str] | None = None


@dataclass(frozen=True, repr=False)
class Findings:
    """`tables` become CSV files of their names. `headline` is the one that the command prints."""

    title: str
    lead: str
    credit: str
    tables: Mapping[str, pd.DataFrame]
    headline: pd.DataFrame | None = None
    parts: Sequence[Part] = ()
    model: Any = None

    def __repr__(self) -> str:
        return f"<{self.title}: {', '.join(self.tables)}>"

    def html(self) -> str:
        with styled():
            figures = [part.figure and figure_uri(part.figure()) for part in self.parts]
        parts = zip(self.parts, figures, strict=True)
        shown = {"title": self.title, "lead": self.lead, "credit": self.credit, "version": __version__}
        return render_template("findings.html", parts=parts, most=_MOST_ROWS, **shown)

    def write(self, out: Address, stale: Iterable[str] = ()) -> None:
        """`stale` names the tables that an earlier run may have left, and that would contradict this one."""
        folder, page = Location.of(out), self.html()
        for name, table in self.tables.items():
            write_csv(folder / f"{name}.csv", {str(key): column.to_numpy() for key, column in table.items()})
        for name in set(stale) - self.tables.keys():
            (folder / f"{name}.csv").remove()
        (folder / REPORT).write(page.encode())


def refuse_existing(out: "Address | None", files: Iterable[str], overwrite: bool) -> None:
    if out is not None:
        refuse_existing_files((Location.of(out) / name for name in (REPORT, *files)), overwrite)


def curves(table: pd.DataFrame, x: str, y: str, line: str, panel: str) -> Callable[[], Figure]:
    """A panel for each value of one column, with a line for each value of another.

    Columns `low` and `high` are drawn as a band or, where `x` is text, as error bars.
    """

    def draw() -> Figure:
        panels = list(table.groupby(panel, sort=False))[:_MOST_PANELS]
        columns, rows = min(3, len(panels)), -(-len(panels) // 3)
        figure = Figure((min(11, 2 + 4.5 * columns), 0.4 + 2.8 * rows))
        colours = dict(zip(table[line].unique(), COLOURS, strict=False))
        handles = {}
        for at, (title, shown) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, at)
            for number, (label, colour) in enumerate(colours.items()):
                shift = 0.04 * (number - (len(colours) - 1) / 2)
                handles[short(str(label))] = _line(axes, shown, shown[line] == label, x, y, colour, shift)
            axes.set(title=short(str(title)), xlabel=x, ylabel=y)
        if len(handles) > 1:
            figure.legend(
                handles.values(), handles, loc="outside upper center", ncols=len(handles), frameon=False
            )
        return figure

    return draw


def _line(
    axes: Axes, table: pd.DataFrame, own: "pd.Series[bool]", x: str, y: str, colour: str, shift: float
) -> Any:
    rows = table[own]
    if pd.api.types.is_numeric_dtype(table[x]):
        places = rows[x].to_numpy()
        axes.xaxis.set_major_locator(MaxNLocator(integer=pd.api.types.is_integer_dtype(table[x])))
        if "low" in rows:
            axes.fill_between(places, rows["low"], rows["high"], color=colour, alpha=0.18, linewidth=0)
    else:
        labels = list(table[x].unique())
        places = np.array([labels.index(label) for label in rows[x]]) + shift
        axes.set_xticks(range(len(labels)), [short(str(label), 20) for label in labels])
        axes.set_xlim(-0.5, len(labels) - 0.5)
        if "low" in rows:
            axes.vlines(places, rows["low"], rows["high"], color=colour)
    return axes.plot(places, rows[y], "o-", color=colour, markersize=3)[0]

"""Options and output that several commands share."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from cyclopts import Parameter

from foveate.console import err, out

# The exit status of a command that finished its work except for some items.
SOME_FAILED = 3
SCORE_FELL = 4

StoreArgument = Annotated[str, Parameter(help="The store's path or URL.")]
ClusterOption = Annotated[
    str,
    Parameter(
        help="threads, local (Dask on this machine), a scheduler's address, slurm, pbs, or a FILE.toml."
    ),
]
Workers = Annotated[int | None, Parameter(help="How many threads or processes. By default, one a core.")]
Split = Annotated[list[str] | None, Parameter(help="Only this split, such as test. May be repeated.")]
Items = Annotated[
    list[str] | None, Parameter(help="Only these items: a name, 'cats/*' or 1501-1700. May be repeated.")
]
Overwrite = Annotated[bool, Parameter(help="Replace what is there.")]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that line up and are never cut short. Numbers go to the right."""
    rows = list(rows)
    numeric = [isinstance(cell, int | float) for cell in (rows[0] if rows else headings)]
    lines = [
        headings,
        *([f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        )
        out.print("  ".join(cells).rstrip(), style=None if number else "bold")


def report_failures(lines: Sequence[str]) -> int:
    """Print the first few, and return the exit status."""
    for line in lines[:5]:
        err.print(f"foveate: {line}")
    if len(lines) > 5:
        err.print("foveate: and more")
    return SOME_FAILED if lines else 0

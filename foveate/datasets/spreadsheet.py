"""Writing CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from foveate.chunks.location import Location
from foveate.chunks.variables import Array

_ROWS_AT_ONCE = 2**16


def as_text(value: Any) -> Any:
    """Mark text that a spreadsheet would run as a formula.

    >>> as_text("=1+1"), as_text("1001"), as_text(-1.5)
    ("'=1+1", '1001', -1.5)
    """
    risky = isinstance(value, str) and (
        value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r")
    )
    return f"'{value}" if risky else value


def write_csv(location: Location, columns: Mapping[str, Array]) -> None:
    """Write whole or not at all. NaN is an empty cell."""
    location.stream(_pieces(columns))


def _pieces(columns: Mapping[str, Array]) -> Iterator[bytes]:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for start in range(0, max(1, *map(len, columns.values())), _ROWS_AT_ONCE):
        writer.writerows(
            zip(*(_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns.values()), strict=True)
        )
        yield text.getvalue().encode()
        text.seek(0)
        text.truncate()


def _cells(column: Array) -> list[Any]:
    if column.dtype.kind == "f":
        return [value if value == value else "" for value in column.tolist()]
    return list(map(as_text, column.tolist()))

"""Reading tables as people and spreadsheets save them."""

import csv
import io
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import numpy as np
import pandas as pd

from foveate.chunks.variables import Array
from foveate.datasets.files import stem
from foveate.datasets.names import ItemNames
from foveate.datasets.workbooks import is_workbook, read_sheets
from foveate.errors import FoveateError, located, some, unknown
from foveate.text import read_text

Decimal = Literal["point", "comma"]

ITEM_COLUMNS = (
    *("item", "image", "img", "stimulus", "stim", "image_name", "image_file", "stimulus_name", "image_id"),
    *("stimulus_id", "file_name", "file", "picture", "media_name", "name"),
)

PIXEL_UNITS = ("", "px", "pix", "pixel", "pixels", "dacs px", "dacspx")

_HEADER_CHARACTERS = 2**20
_MOST_LINES_ABOVE_HEADER = 100
_MISSING = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", ".", "-", "\u2013", "\u2014"))
_UNIT = re.compile(r"[(\[\uff08]([^()\[\]]*)[)\]\uff09]$")
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def plain(heading: str) -> str:
    """A heading without its case, punctuation or unit: `Fix X (px)` is `fixx`."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", heading).casefold())


def _unit(heading: str) -> str:
    found = _UNIT.search(heading)
    return found[1].strip().lower() if found else ""


@dataclass(frozen=True)
class Table:
    """Columns of text by role, with each row's line in the file. `name` is the file's or the sheet's."""

    place: str
    name: str
    headings: Mapping[str, str]
    cells: Mapping[str, Array]
    lines: Array

    @classmethod
    def read(
        cls,
        path: Path,
        usual: Mapping[str, Sequence[str]],
        required: Sequence[str],
        chosen: Mapping[str, str | None],
    ) -> list["Table"]:
        """The table in a text file, or one for each sheet of a workbook that has the header.

        `usual` gives each role's usual headings, and `chosen` any that the user named.
        """
        wanted = {role: [name] if (name := chosen.get(role)) else usual[role] for role in usual}
        needed = [role for role in usual if role in required or chosen.get(role)]
        sheets = read_sheets(path) if is_workbook(path) else {"": read_text(path)}
        tables, refusals = [], []
        for sheet, text in sheets.items():
            place = f"{path}, sheet {sheet!r}" if sheet else str(path)
            try:
                with located(place):
                    separator, header_line, header = _find_header(text, wanted, needed, chosen)
            except FoveateError as error:
                refusals.append(error)  # other sheets may hold notes
                continue
            with located(place):
                places = _places(header, wanted, required)
                lines, columns = _read_rows(text, separator, header_line, header, list(places.values()))
                if not lines:
                    raise FoveateError("has no rows under its header")
            cells = {role: np.array(column, object) for role, column in zip(places, columns, strict=True)}
            headings = {role: header[at] for role, at in places.items()}
            tables.append(cls(place, sheet, headings, cells, np.array(lines)))
        if not tables:
            raise refusals[0]
        return tables if len(tables) > 1 else [replace(tables[0], name=stem(path))]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, rows: Array) -> "Table":
        return replace(
            self, cells={role: cells[rows] for role, cells in self.cells.items()}, lines=self.lines[rows]
        )

    def error(self, role: str, row: int, cause: str) -> FoveateError:
        return FoveateError(f"{self.place}, line {self.lines[row]}, column {self.headings[role]!r}: {cause}")

    def is_headed(self, role: str, heading: str) -> bool:
        return plain(self.headings[role]) == plain(heading)

    def unit(self, role: str) -> str:
        """The unit in a heading such as `Duration (s)`."""
        return _unit(self.headings[role])

    def positions(self, role: str, items: ItemNames) -> Array:
        """The item that each row names."""
        codes, names = pd.factorize(self.cells[role])
        positions = np.empty(len(names), np.int64)
        for code, name in enumerate(names):
            try:
                if not name:
                    raise FoveateError("is empty")
                positions[code] = items.position(name)
            except FoveateError as error:
                raise self.error(role, int(np.argmax(codes == code)), str(error)) from None
        return positions[codes]

    def numbers(self, roles: Sequence[str], decimal: Decimal | None) -> dict[str, Array]:
        """The columns as numbers, NaN where missing. All of them share one decimal mark."""
        factorized = {role: pd.factorize(self.cells[role]) for role in roles}
        texts = {
            role: [text.replace("\u2212", "-") for text in found] for role, (_, found) in factorized.items()
        }
        decimal = decimal or self._decimal(texts)
        columns = {}
        for role, (codes, _) in factorized.items():
            values = np.empty(len(texts[role]))
            for code, text in enumerate(texts[role]):
                try:
                    values[code] = _number(text, decimal)
                except ValueError:
                    cause = f"{text!r} is not a number with a decimal {decimal}"
                    raise self.error(role, int(np.argmax(codes == code)), cause) from None
            columns[role] = values[codes]
        return columns

    def _decimal(self, texts: Mapping[str, list[str]]) -> Decimal:
        """The mark that some number shows to be the decimal one. `1,234` alone shows nothing."""
        with_comma = [(role, text) for role, column in texts.items() for text in column if "," in text]
        if not with_comma:
            return "point"
        for text in (text for column in texts.values() for text in column):
            mark = text[max(text.rfind(","), text.rfind("."))] if text else ""
            if (
                mark in (",", ".")
                and text != "."
                and not re.fullmatch(_GROUPED.format(re.escape(mark)), text)
            ):
                return "comma" if mark == "," else "point"
        role, text = with_comma[0]
        cause = (
            f"the comma in {text!r} may mark decimals or thousands; give --decimal comma or --decimal point"
        )
        raise self.error(role, int(np.argmax(self.cells[role] == text)), cause)


def _number(text: str, decimal: Decimal) -> float:
    if decimal == "point" and _PLAIN.fullmatch(text):
        return float(text)
    if text.lower() in _MISSING:
        return np.nan
    mark, thousands = (",", ".") if decimal == "comma" else (".", ",")
    whole, _, fraction = text.partition(mark)
    if not whole.isdigit() and re.fullmatch(_GROUPED.format(f"[{thousands}'\u2019\\s]"), whole):
        whole = re.sub(r"[^\d+-]", "", whole)
    if thousands in whole or "_" in text:
        raise ValueError(text)
    return float(f"{whole}.{fraction}" if fraction else whole)


def _find_header(
    text: str, wanted: Mapping[str, Sequence[str]], needed: Sequence[str], nameable: Collection[str]
) -> tuple[str, int, list[str]]:
    """The first line that, under some separator, has a heading for each needed role."""
    usual = {role: set(map(plain, wanted[role])) for role in needed}
    lines = list(islice(io.StringIO(text[:_HEADER_CHARACTERS], newline=""), _MOST_LINES_ABOVE_HEADER))
    # Spaces come last: a title such as "x and y by image" has all the words too.
    attempts = [*product(enumerate(lines, 1), "\t;,|"), *product(enumerate(lines, 1), " ")]
    closest: list[tuple[list[str], list[str]]] = []
    for (number, line), separator in attempts:
        cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
        header = [cell.strip() for cell in next(cells)]
        lacking = [role for role in needed if usual[role].isdisjoint(map(plain, header))]
        if not lacking:
            return separator, number, header
        if len(header) > 1:
            closest.append((lacking, header))
    (role, *_), header = min(closest, key=lambda attempt: len(attempt[0]), default=(needed, []))
    if len(wanted[role]) == 1:
        raise unknown("column", wanted[role][0], header)
    seen = f"among {some([repr(cell[:30]) for cell in header], 12)}" if header else "or any header"
    fix = f"name it with --{role}-column" if role in nameable else f"head it {wanted[role][0]!r}"
    raise FoveateError(f"found no column for {role} {seen}; {fix}")


def _places(
    header: list[str], wanted: Mapping[str, Sequence[str]], required: Sequence[str]
) -> dict[str, int]:
    """Each role's column. For item and optional roles the first usual heading wins; others need one."""
    places = {}
    for role, names in wanted.items():
        by_name = [[at for at, cell in enumerate(header) if plain(cell) == plain(name)] for name in names]
        if len(names) == 1 and names[0] in header:
            by_name = [[at for at, cell in enumerate(header) if cell == names[0]]]
        found = [columns for columns in by_name if columns]
        rivals = sorted(
            {
                at
                for columns in (found if role in required and role != "item" else found[:1])
                for at in columns
            }
        )
        if len({plain(header[at]) for at in rivals}) == 1:  # one quantity, perhaps in several units
            rivals = [at for at in rivals if _unit(header[at]) in PIXEL_UNITS] or rivals
        if len(rivals) > 1:
            listed = some([repr(header[at]) for at in rivals])
            raise FoveateError(f"{role} could be any of the columns {listed}; name one with --{role}-column")
        if rivals:
            places[role] = rivals[0]
    return places


def _read_rows(
    text: str, separator: str, header_line: int, header: list[str], places: list[int]
) -> tuple[list[int], list[list[str]]]:
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in places]
    body = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes 4 bytes a letter
    for _ in range(header_line):
        body.readline()
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    headings, width = [header[at] for at in places], len(header)
    try:
        for row in reader:
            line = header_line + reader.line_num
            if len(row) != width:
                if len(row) < 2 and "".join(row).lstrip().startswith("#"):
                    continue
                if "".join(row[width:]).strip() or (len(row) <= max(places) and "".join(row).strip()):
                    raise FoveateError(f"line {line} has {len(row)} cells under a header of {width}")
                row += [""] * width
            cells = [normalize("NFC", row[at].strip()) for at in places]
            if any(cells) and cells != headings:  # joined files repeat their header
                lines.append(line)
                for column, cell in zip(columns, cells, strict=True):
                    column.append(sys.intern(cell))
    except csv.Error as error:
        raise FoveateError(f"line {header_line + reader.line_num}: {error}") from None
    return lines, columns

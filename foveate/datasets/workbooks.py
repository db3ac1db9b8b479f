"""Spreadsheet workbooks, as the text that saving each sheet as a table would give."""

import csv
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from foveate.errors import FoveateError, reason
from foveate.text import MAX_TEXT_BYTES

_MAX_CELLS = 2 * 10**8
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_workbook(path: Path) -> bool:
    """By its content, since Data Viewer names its text files `.xls`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_sheets(path: Path) -> dict[str, str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        return {sheet.name: _as_text(sheet.to_python(skip_empty_area=False)) for sheet in sheets}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise FoveateError(f"{path}: cannot be read as a workbook ({reason(error)})") from None


def _check_size(path: Path) -> None:
    """The reader holds each sheet's whole rectangle in memory, so one stray far cell would exhaust it."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_TEXT_BYTES:
            raise FoveateError(f"{path}: unpacks past the limit of {MAX_TEXT_BYTES:,} bytes")
        for part in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(part) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            columns = (
                sum(26**at * (letter - 64) for at, letter in enumerate(corner[1][::-1])) if corner else 0
            )
            if corner and columns * int(corner[2]) > _MAX_CELLS:
                cell = (corner[1] + corner[2]).decode()
                raise FoveateError(
                    f"{path}: a sheet reaches to {cell}, past the limit of {_MAX_CELLS:,} cells"
                )


def _as_text(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    # A workbook holds whole numbers as floats, and they may be names.
    whole = (
        [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row] for row in rows
    )
    csv.writer(text, delimiter="\t").writerows(whole)
    return text.getvalue()

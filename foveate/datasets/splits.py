"""Splits from a table."""

from os import PathLike
from pathlib import Path

import numpy as np

from foveate.chunks.location import Address
from foveate.chunks.store import Store
from foveate.chunks.writing import updating
from foveate.datasets.names import ItemNames
from foveate.datasets.tables import ITEM_COLUMNS, Table

_USUAL = {"item": ITEM_COLUMNS, "split": ("split", "set", "subset", "partition", "fold")}


def add_splits(
    store: Address,
    table: str | PathLike[str],
    *,
    append: bool = False,
    overwrite: bool = False,
    item_column: str | None = None,
    split_column: str | None = None,
) -> int:
    """Add a table that gives items a split each. Returns how many items it names."""
    opened = Store.open(store)
    chosen, items = {"item": item_column, "split": split_column}, ItemNames(opened.names)
    splits = np.full(len(opened), "", object)
    for rows in Table.read(Path(table), _USUAL, ("item", "split"), chosen):
        for row, position in enumerate(rows.positions("item", items)):
            split = rows.cells["split"][row].lower()
            if splits[position] not in ("", split):
                raise rows.error(
                    "split", row, f"{opened.names[position]!r} is already in {splits[position]!r}"
                )
            splits[position] = split
    with updating(opened, overwrite, append) as writer:
        writer.write_splits(splits)
    return int(np.count_nonzero(splits))

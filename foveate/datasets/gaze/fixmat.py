"""The fixmat of ocupy: a MATLAB struct with a value per fixation in each field."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foveate.chunks.variables import Array
from foveate.datasets.gaze.recording import Recording, Request
from foveate.datasets.matlab import field, read_mat
from foveate.errors import FoveateError, located

_FIELDS = {"x": "x", "y": "y", "observer": "SUBJECTINDEX", "condition": "condition", "rank": "fix"}


def read_fixmat(path: Path, request: Request) -> Iterator[Recording]:
    with located(path):
        struct = read_mat(path, "fixmat")
        count = np.size(field(struct, "x"))

        def column(name: str) -> Array:
            values = np.ravel(field(struct, name))
            if len(values) != count or values.dtype.kind not in "biuf":
                raise FoveateError(f"its field {name!r} must hold {count} numbers, as x does")
            return values.astype(np.float64)

        named = {role: request.columns.get(role) or name for role, name in _FIELDS.items()}
        columns = {
            role: column(name)
            for role, name in named.items()
            if role in ("x", "y") or name in struct or request.columns.get(role)
        }
        for role in columns.keys() & {"observer", "condition"}:
            columns[role] = _labels(columns[role])
        if {"start", "end"} <= struct.keys():
            columns["duration"] = column("end") - column("start")
        if request.item is None:
            numbers = _labels(column(request.columns.get("item") or "filenumber"))
            item = _items(_labels(column("category")) if "category" in struct else None, numbers, request)
        else:
            item = np.full(count, request.item)
        screen: Any = tuple(np.ravel(struct.get("image_size", ())).astype(float)[::-1])
        resolution = float(np.mean(struct.get("pixels_per_degree", 0))) or None
    shown = screen if len(screen) == 2 and request.units != "pixels" else None
    yield Recording(path.stem, item, columns, screen=shown, pixels_per_degree=resolution)


def _labels(numbers: Array) -> Array:
    codes, values = pd.factorize(numbers, use_na_sentinel=False)
    return np.array([f"{value:.15g}" for value in values], object)[codes]


def _items(categories: Array | None, numbers: Array, request: Request) -> Array:
    """An image is `CATEGORY/NUMBER`, or spelt with `_`. The number alone serves if there is one category."""
    codes, names = pd.factorize(numbers if categories is None else categories + "/" + numbers)
    alone = categories is None or len(set(categories)) == 1
    positions = []
    for name in names:
        category, _, number = name.rpartition("/")
        others = [f"{category}_{number}", f"{category}/{category}_{number}", *[number] * alone]
        positions.append(request.items.position(name, *others))
    return np.array(positions, np.int64)[codes]

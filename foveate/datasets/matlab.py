"""Reading MATLAB files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from foveate.errors import FoveateError, reason


def read_variables(path: Path, names: Sequence[str]) -> dict[str, Any]:
    """The first of these variables that the file has, with structs as dictionaries."""
    wanted = f"not a MATLAB file (v7 or older) with `{'` or `'.join(names)}` in it"
    try:
        found = loadmat(path, simplify_cells=True, variable_names=list(names))
    except Exception as error:  # scipy raises many types for a broken file
        raise FoveateError(f"{wanted} ({reason(error)})") from None
    if not (present := [name for name in names if name in found]):
        raise FoveateError(wanted)
    return {present[0]: found[present[0]]}


def read_mat(path: Path, name: str) -> Any:
    return read_variables(path, [name])[name]


def cells(value: Any) -> list[Any]:
    """A cell array as a list. One of a single cell loads as that cell."""
    return list(np.ravel(np.array(value, object))) if isinstance(value, list | np.ndarray) else [value]


def field(struct: Any, name: str, default: Any = None) -> Any:
    value = struct.get(name, default) if isinstance(struct, dict) else getattr(struct, name, default)
    if value is None:
        raise FoveateError(f"has no field {name!r}")
    return value

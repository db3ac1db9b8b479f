"""Reading MATLAB files."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from foveate.errors import FoveateError, reason


def read_mat(path: Path, name: str) -> Any:
    """One variable, with structs as dictionaries."""
    try:
        return loadmat(path, simplify_cells=True, variable_names=[name])[name]
    except Exception as error:  # scipy raises many types for a broken file
        raise FoveateError(f"not a MATLAB file (v7 or older) with `{name}` in it ({reason(error)})") from None


def cells(value: Any) -> list[Any]:
    """A cell array as a list. One of a single cell loads as that cell."""
    return list(np.ravel(np.array(value, object))) if isinstance(value, list | np.ndarray) else [value]


def field(struct: Any, name: str, default: Any = None) -> Any:
    value = struct.get(name, default) if isinstance(struct, dict) else getattr(struct, name, default)
    if value is None:
        raise FoveateError(f"has no field {name!r}")
    return value

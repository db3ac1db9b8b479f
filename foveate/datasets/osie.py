"""The layout of OSIE (Xu et al. 2014), which other data sets share: `stimuli/` and `eye/fixations.mat`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.files import IMAGE_SUFFIXES, find_files
from foveate.datasets.listing import Listing
from foveate.datasets.matlab import cells, field, read_mat
from foveate.datasets.names import ItemNames
from foveate.errors import FoveateError, located, reason

_OSIE_SPLITS = {str(number): "train" if number <= 1500 else "test" for number in range(1001, 1701)}
_CREDIT = "OSIE: Xu, Jiang, Wang, Kankanhalli and Zhao 2014"


def list_osie(source: Path) -> Listing:
    """The stimuli and their fixations. OSIE itself is split into train (1001-1500) and test (1501-1700)."""
    root = source / "data" if (source / "data" / "eye").is_dir() else source
    table = root / "eye" / "fixations.mat"
    if not table.is_file():
        raise FoveateError(f"{table}: no such file; the OSIE layout is stimuli/ and eye/fixations.mat")
    images = find_files(root / "stimuli", IMAGE_SUFFIXES)
    with located(table):
        trials = list(_trials(table, ItemNames(list(images))))
        if not trials:
            raise FoveateError("holds no trials")
    fixations = {name: np.concatenate([trial[name] for trial in trials]) for name in trials[0]}
    if images.keys() == _OSIE_SPLITS.keys():
        return Listing(images, _OSIE_SPLITS, fixations, _CREDIT, pixels_per_degree=24)
    return Listing(images, fixations=fixations)


def _trials(table: Path, items: ItemNames) -> Iterator[dict[str, Array]]:
    entries = read_mat(table, "fixations")
    for number, entry in enumerate(cells(entries), 1):
        with located(f"entry {number}"):
            item = items.position(str(field(entry, "img")))
            for observer, trial in enumerate(cells(field(entry, "subjects")), 1):
                if np.size(trial):
                    with located(f"subject {observer}"):
                        yield _columns(trial, item, observer)


def _columns(trial: Any, item: int, observer: int) -> dict[str, Array]:
    try:
        x, y = (np.asarray(field(trial, name), np.float64).reshape(-1) for name in ("fix_x", "fix_y"))
        duration = np.asarray(field(trial, "fix_duration", np.full(len(x), np.nan)), np.float64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise FoveateError(reason(error)) from None
    if not len(x) == len(y) == len(duration):
        raise FoveateError(f"has {len(x)} fix_x, {len(y)} fix_y and {len(duration)} fix_duration")
    return {
        "item": np.full(len(x), item),
        "x": x - 0.5,  # MATLAB puts the first pixel's centre at 1
        "y": y - 0.5,
        "observer": np.full(len(x), str(observer)),
        "rank": np.arange(1, len(x) + 1, dtype=np.int32),
        "duration": duration,
    }

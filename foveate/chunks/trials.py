"""Appending fixations. The unit is a trial: one observer on one item, under one condition."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from foveate.chunks.fixations import COLUMNS
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, blanks


def merge_trials(
    store: Store, given: Mapping[str, Array], on_image: Array, refuse_change: Callable[[str], None]
) -> tuple[dict[str, Array], int]:
    """The store's rows and the given ones, and how many have now been dropped as off the image.

    A trial that the store has already must be the same, unless `refuse_change` lets it be replaced.
    """
    stored = {
        name: store.column(f"fixation_{name}") for name in ("item", *COLUMNS) if f"fixation_{name}" in store
    }
    counts, rows = (len(stored["item"]), len(given["item"])), {}
    for name in stored | dict(given):
        dtype = (stored | dict(given))[name].dtype
        parts = (side.get(name, blanks(n, dtype)) for side, n in zip((stored, given), counts, strict=True))
        rows[name] = np.concatenate([part.astype(object) if dtype.kind in "OU" else part for part in parts])
    table = pd.DataFrame(rows)
    keys = [name for name in ("item", "observer", "condition") if name in stored and name in given]
    trial = table.groupby(keys).ngroup().to_numpy()
    old = np.arange(len(table)) < counts[0]
    new = np.concatenate([np.zeros(counts[0], bool), on_image])

    def contents(which: Array) -> Array:
        """A number per trial that depends on its rows and their order."""
        part = table[which].assign(order=pd.Series(trial[which]).groupby(trial[which]).cumcount().to_numpy())
        sums = np.zeros(trial.max() + 1, np.uint64)
        np.add.at(sums, trial[which], pd.util.hash_pandas_object(part, index=False).to_numpy())
        return sums

    before, after = contents(old), contents(new)
    for row in np.flatnonzero(old & ((after != 0) & (after != before))[trial])[:1]:
        who = f" by {rows['observer'][row]!r}" if "observer" in keys else ""
        refuse_change(f"the viewing of item {store.names[rows['item'][row]]!r}{who}")
    kept = new | (old & (after[trial] == 0))
    dropped = np.sum(~old & ~new & ((before == 0) & (after != 0))[trial])
    earlier_dropped = store.group.arrays["fixation_item"]["attributes"]["dropped"]
    return {name: column[kept] for name, column in rows.items()}, earlier_dropped + int(dropped)

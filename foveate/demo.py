"""The store and the sweep file of `foveate demo`."""

from pathlib import Path

from foveate.chunks.group import Group
from foveate.chunks.location import Location
from foveate.chunks.runner import Runner
from foveate.chunks.writing import creating
from foveate.console import out
from foveate.datasets.importing import write_listing
from foveate.datasets.simulated import CREDIT, list_simulated

_SWEEP = """\
title = "Demo: saliency models against simulated observers"
store = "photographs.zarr"
rank_by = "nss"
ceiling = true

[[steps]]
op = ["itti", "center_bias"]

[[steps]]
op = "blur"
sigma = [0, 8, 16, 32, 64]

[[steps]]
op = "saliency_scores"
sigma = 20
"""


def prepare(folder: Path) -> Path:
    """Make whichever of the two is missing, so that a user's edits survive. Returns the sweep file."""
    out.print(CREDIT)
    store, file = Location.of(folder / "photographs.zarr"), folder / "sweep.toml"
    if not Group.find(store, "store"):
        with creating(store, overwrite=False, credit=CREDIT) as writer:
            write_listing(list_simulated(), writer, Runner(progress=True))
    if not file.exists():
        Location.of(file).write(_SWEEP.encode())
    return file

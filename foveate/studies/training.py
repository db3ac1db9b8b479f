"""What every `foveate train` of a network shares: the division of the items, the folder and the report."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from annotated_types import doc
from xxhash import xxh3_64_hexdigest

from foveate.api import Names
from foveate.chunks.digests import checksum
from foveate.chunks.location import Location
from foveate.chunks.source import Source
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.cluster import Cluster
from foveate.errors import FoveateError
from foveate.report.findings import Findings, Part, curves, refuse_existing

Validation = Annotated[
    str | None, doc("The split to validate on, or none. By default val, or a tenth of the items.")
]

if TYPE_CHECKING:
    from foveate.nets.hardware import Team
    from foveate.nets.trainer import Objective, Plan, Samples, Trainer


_VALIDATION = ("val", "valid", "validation")
_LOCK = ".foveate-training"


def divided(store: Store, split: Names, items: Names, validation: str | None) -> tuple[Array, Array]:
    """The items to train on, and those to validate on. A test split is used only if it is asked for."""
    splits = store.column("split") if "split" in store else np.full(len(store), "")
    chosen = store.select(split, items)
    if not (split or items):
        own = np.isin(splits, ("train", "training"))
        chosen = np.flatnonzero(own if own.any() else ~np.isin(splits, ("test", "testing")))
    if validation == "none":
        held = chosen[:0]
    elif validation or np.isin(splits, _VALIDATION).any():
        held = store.select(validation) if validation else np.flatnonzero(np.isin(splits, _VALIDATION))
    else:
        held = chosen[:0:-10][::-1]
    if not len(chosen := np.setdiff1d(chosen, held)):
        raise FoveateError(
            f"{store.location}: no item is left to train on; choose some with --split or --items"
        )
    return chosen, held


@contextmanager
def training_in(folder: Location, overwrite: bool, cluster: Cluster, workers: int | None) -> Iterator["Team"]:
    """Hold the folder for one run, among the processes that `torchrun` may have started."""
    from foveate.nets import hardware
    from foveate.nets.trainer import CHECKPOINT
    from foveate.nets.weights import MODEL

    with hardware.team() as team:
        if team.leads and not (folder / CHECKPOINT).exists():
            refuse_existing(folder, [MODEL, "history.csv"], overwrite)
        lock = (folder / _LOCK).locked(f"{folder}: another run is training in this folder")
        # On other clusters `workers` counts jobs elsewhere, not cores here.
        cores = workers if str(cluster) in ("threads", "local") else None
        with lock if team.leads else nullcontext(), hardware.threads(cores):
            yield team


def file_digest(model: Path | None) -> str | None:
    from foveate.nets.weights import model_file

    return (
        xxh3_64_hexdigest(file.read_bytes()) if model and (file := model_file(model)[0]).is_file() else None
    )


@dataclass(frozen=True)
class Training:
    """One run into a folder. `is_held` marks those of the source's items that validate."""

    title: str
    store: Store
    folder: Location
    team: "Team"
    source: Source
    is_held: Array

    def trainer(
        self, build: Callable[[], "Objective"], plan: "Plan", overwrite: bool, **identity: Any
    ) -> "Trainer":
        """It carries on from the folder's checkpoint, which must be of the same data and `identity`."""
        from foveate.nets.trainer import Trainer

        identity["selection or data"] = f"{self.source.checksum()} {checksum([self.is_held])}"
        trainer = Trainer(build, plan, self.folder, identity, self.team)
        if not overwrite:
            trainer.resume()
        return trainer

    def fit(
        self,
        trainer: "Trainer",
        training: "Samples",
        checking: "Samples",
        progress: bool,
        examples: Callable[[], Iterable[Part]],
    ) -> Findings | None:
        """The report is renewed after each epoch, and gets the examples at the end."""

        def report(*parts: Part) -> Findings:
            lead = f"Trained on {len(training):,} items, and validated on {len(checking):,}."
            table, credit = pd.DataFrame(trainer.history), self.store.group.attributes.get("credit", "")
            shown = [_history(table, trainer.best["epoch"]), *parts]
            found = Findings(
                self.title, lead, credit, {"history": table}, pd.DataFrame([trainer.best]), shown
            )
            found.write(self.folder)
            return found

        trainer.fit(training, checking, progress, report)
        return report(*examples() if self.folder.is_local else ()) if self.team.leads else None


def _history(table: pd.DataFrame, best: float) -> Part:
    tidy = table.drop(columns="seconds").melt("epoch", var_name="column")
    held_out = tidy["column"].str.startswith("validation_")
    tidy = tidy.assign(items=np.where(held_out, "validation", "training"))
    tidy["measure"] = tidy["column"].str.removeprefix("validation_")
    note = f"The model file holds epoch {best}. Training values are means over an epoch, with any dropout on."
    return Part("Loss", note, table, curves(tidy, "epoch", "value", "items", "measure"))

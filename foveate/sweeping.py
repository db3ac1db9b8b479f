"""A sweep, from its definition to its report."""

import warnings
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foveate.chunks.group import Group
from foveate.chunks.location import Address, Location
from foveate.cluster import Cluster
from foveate.cluster.folder import SweepFolder
from foveate.cluster.lessons import training_items
from foveate.cluster.summary import Summary
from foveate.cluster.sweep import Sweep
from foveate.errors import FoveateError

if TYPE_CHECKING:
    import xarray as xr

# For each operator that learns, the module of `studies` and the function that train it.
LEARNERS = {"train_d3net": ("depth", "learn_d3net")}


def _train(planned: Sweep, folder: Location, cluster: Cluster, workers: int | None, progress: bool) -> None:
    """One model after the other, here.

    Each carries on from its checkpoint, and a finished one is only looked at.
    """
    steps = [step for point in planned.grid.configurations for step in point.steps if step and step.lesson]
    if steps and not folder.is_local:
        raise FoveateError(f"{folder}: a sweep that trains needs a folder on a disk that its workers share")
    for step in steps:
        step.learned["model"] = Path((folder / step.lesson).path)
    for name, step in {step.lesson: step for step in steps}.items():
        module, function = LEARNERS[step.operator.name]
        learn = getattr(import_module(f"foveate.studies.{module}"), function)
        cores = workers if str(cluster) in ("threads", "local") else None
        learn(step, planned.store, training_items(step, planned.store), folder / name, cores, progress)


def finish_sweep(
    planned: Sweep, out: Address, cluster: Cluster, workers: int | None, progress: bool
) -> Summary:

    with SweepFolder(out).claimed() as folder:
        if summary := folder.up_to_date(planned):
            return summary
        folder.begin()
        _train(planned, folder.location / "models", cluster, workers, progress)
        results = planned.compute(folder.ledger, cluster, workers, progress)
        # Matplotlib takes long to import, and a sweep with nothing new draws nothing.
        from foveate.report.page import render_page
        from foveate.report.ranking import Ranking

        ranked = Ranking.of(results)
        folder.publish(results, ranked.summary, render_page(ranked))
        return ranked.summary


def sweep(
    definition: str | PathLike[str] | Mapping[str, Any],
    out: Address,
    *,
    store: "Address | None" = None,
    cluster: Cluster = "local",
    workers: int | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Run a sweep and return its scores, with the swept parameters as dimensions.

    Parameters
    ----------
    definition
        A TOML file, or a mapping with the same keys, where `op` may also be an operator itself.
    out
        The folder for the results and the report. What it already holds is not computed again.
    store
        Use this store in place of the definition's.
    """
    import xarray as xr

    summary = finish_sweep(Sweep.plan(definition, store), out, cluster, workers, progress)
    if summary.failed:
        warnings.warn(
            f"{summary.failed} results failed and are NaN; the first is {summary.causes[0]}", stacklevel=2
        )
    group = Group.open(SweepFolder(out).arrays, "results")
    arrays = {
        name: (metadata.get("dimension_names", ()), group.read(name))
        for name, metadata in group.arrays.items()
    }
    return xr.Dataset(arrays, attrs=group.attributes)

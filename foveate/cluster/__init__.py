"""Dask clusters, and the sweeps that run on them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike, fspath
from typing import TYPE_CHECKING, TypeAlias

from foveate.chunks.runner import Runner
from foveate.errors import FoveateError, unknown

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | PathLike[str] | Client"

# dask-jobqueue's cluster class for each batch system.
BATCH_SYSTEMS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "moab": "MoabCluster",
    "oar": "OARCluster",
    "htcondor": "HTCondorCluster",
}


@contextmanager
def connect(
    cluster: Cluster = "local", workers: int | None = None, *, progress: bool = True
) -> Iterator[Runner]:
    """Somewhere to run tasks.

    Parameters
    ----------
    cluster
        `threads` of this process; `local` for a Dask cluster on this machine; a scheduler's address; a batch
        system such as `slurm`, or a TOML file that describes one; or a `distributed.Client`.
    workers
        How many threads or processes to start, by default one a core. On a batch system, the most to ask for.
    """
    if str(cluster).lower() == "threads":
        yield Runner(workers, progress=progress)
        return
    from foveate.cluster import batch, clients
    from foveate.cluster.dask_runner import DaskRunner

    with ExitStack() as stack:
        name, fleet = fspath(cluster) if isinstance(cluster, str | PathLike) else "", None
        if name.lower() == "local":
            client = stack.enter_context(clients.local_cluster(workers))
        elif name.lower() in BATCH_SYSTEMS or name.lower().endswith(".toml"):
            client, fleet = stack.enter_context(batch.batch_cluster(name, workers))
        elif isinstance(cluster, str | PathLike) and ":" not in name:
            raise unknown(
                "cluster", name, ["local", "threads", *BATCH_SYSTEMS, "FILE.toml", "tls://HOST:PORT"]
            )
        elif workers is not None:
            raise FoveateError(
                "--workers is for a cluster that Foveate starts; a scheduler has its own workers"
            )
        else:
            client = (
                stack.enter_context(clients.joined(name)) if isinstance(cluster, str | PathLike) else cluster
            )
        yield DaskRunner(client, fleet, progress=progress)

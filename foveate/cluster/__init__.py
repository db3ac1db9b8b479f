"""Dask clusters, and the sweeps that run on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from foveate.chunks.runner import Runner

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | Client"


@contextmanager
def connect(
    cluster: Cluster = "local", workers: int | None = None, *, progress: bool = True
) -> Iterator[Runner]:
    """Somewhere to run tasks.

    Parameters
    ----------
    cluster
        `threads` of this process; `local` for a Dask cluster on this machine; a scheduler's address; or a
        `distributed.Client`.
    workers
        How many threads or processes to start. By default, one a core.
    """
    if cluster == "threads":
        yield Runner(workers, progress=progress)
        return
    from foveate.cluster.clients import client_for
    from foveate.cluster.dask_runner import DaskRunner

    with client_for(cluster, workers) as client:
        yield DaskRunner(client, progress=progress)

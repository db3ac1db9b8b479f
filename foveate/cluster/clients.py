"""Starting a Dask cluster, or joining one."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import dask
from distributed import Client, LocalCluster

from foveate.chunks.runner import worker_count
from foveate.errors import FoveateError, unknown

LOOPBACK = "127.0.0.1"

_CONNECT_SECONDS = 10
# A task whose worker dies is tried once more by Dask, and then alone by the runner.
_LOCAL_SETTINGS = {"distributed.scheduler.allowed-failures": 1}


@contextmanager
def client_for(cluster: str | Client, workers: int | None) -> Iterator[Client]:
    if cluster == "local":
        with _local_cluster(worker_count(workers)) as local, Client(local, set_as_default=False) as client:
            yield client
    elif workers is not None and (isinstance(cluster, Client) or ":" in cluster):
        raise FoveateError("--workers is for a cluster that Foveate starts; a scheduler has its own workers")
    elif isinstance(cluster, Client):
        yield cluster
    elif ":" in cluster:
        with _join(cluster) as client:
            yield client
    else:
        raise unknown("cluster", cluster, ["local", "threads", "tls://HOST:PORT"])


def _join(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise FoveateError(f"{address}: cannot reach a Dask scheduler there ({error})") from None


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code on it: so loopback only, and keys that stay in memory."""
    with dask.config.set(_LOCAL_SETTINGS), _main_hidden():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                security=True,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:8787",
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again, so that it needs no `__main__` guard.

    multiprocessing skips a main module by this name. Operators declared there travel by value.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec

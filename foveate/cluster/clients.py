"""Starting a Dask cluster, or joining one."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr

from foveate.chunks.runner import worker_count
from foveate.cluster.keys import create_key, security_for, security_from
from foveate.errors import FoveateError

LOOPBACK = "127.0.0.1"
DASHBOARD = f"{LOOPBACK}:8787"

# Ctrl-C reaches every process of the terminal. The one that started the workers stops them in order.
IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"

_CONNECT_SECONDS = 10


@contextmanager
def our_scheduler() -> Iterator[None]:
    """The settings of every scheduler that Foveate starts."""
    routes = dask.config.get("distributed.scheduler.http.routes")
    settings = {
        # A task whose worker dies is tried once more by Dask, and then alone by the runner.
        "distributed.scheduler.allowed-failures": 1,
        # At their default rates, Dask's profiler and monitors take a few per cent of a small machine.
        "distributed.worker.profile.interval": "100ms",
        "distributed.admin.tick.interval": "500ms",
        "distributed.admin.system-monitor.interval": "1s",
        # The dashboard asks for no key, so it must not be a way to reach anything else.
        "distributed.scheduler.http.routes": [
            name for name in routes if not name.endswith((".proxy", ".api"))
        ],
    }
    with dask.config.set(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")
        yield


@contextmanager
def joined(address: str) -> Iterator[Client]:
    try:
        client = Client(
            address, security=security_for(address), timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except FoveateError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError):
        hint = "has the same key" if address.startswith("tls://") else "does not need tls://"
        raise FoveateError(
            f"{address}: cannot join a scheduler there; check that it runs and {hint}"
        ) from None
    with silence_logging_cmgr(logging.CRITICAL), client:  # losing the scheduler is reported in one line
        yield client


@contextmanager
def local_cluster(workers: int | None) -> Iterator[Client]:
    """Whoever reaches a scheduler can run code on it: so loopback only, and a key for this run alone."""
    count = worker_count(workers)
    with TemporaryDirectory(prefix="foveate-") as private, _main_hidden():
        create_key(key := Path(private, "cluster.pem"))
        with our_scheduler():
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit=0,
                preload=[IGNORE_CTRL_C],
                security=security_from(key),
                host=LOOPBACK,
                dashboard_address=DASHBOARD,
                silence_logs=logging.CRITICAL,
            )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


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

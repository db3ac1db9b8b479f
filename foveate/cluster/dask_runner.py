"""The runner for Dask clusters."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from time import monotonic, perf_counter
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import (
    Client,
    Future,
    KilledWorker,
    Scheduler,
    SchedulerPlugin,
    Worker,
    WorkerPlugin,
    get_worker,
    wait,
)
from distributed.client import FutureCancelledError

from foveate.chunks.runner import Runner, WorkerLostError
from foveate.cluster.dashboard import TOPIC, DashboardPage
from foveate.cluster.fleet import Fleet
from foveate.cluster.versions import build, check_build
from foveate.console import err
from foveate.errors import FoveateError, reason

_GONE = "the Dask scheduler went away or cancelled the work; run the command again to carry on"
_SECONDS_TO_DRAIN = 60


class _Job(WorkerPlugin):
    """What all tasks share. As a plugin it is sent once to each worker, to late and restarted ones too."""

    def __init__(self, function: Callable[..., Any], shared: Any) -> None:
        self._build = build()
        self._pickled = cloudpickle.dumps((function, shared))

    def setup(self, worker: Worker) -> None:
        check_build(self._build, worker)

    @cached_property
    def loaded(self) -> tuple[Callable[..., Any], Any]:
        import cv2

        self.setup(get_worker())  # Dask only logs the failure of a worker that joins late
        cv2.setNumThreads(1)  # Dask supplies the threads
        return pickle.loads(self._pickled)


class _Janitor(SchedulerPlugin):
    """Frees the jobs of a driver that was killed, which would otherwise pile up on a shared scheduler."""

    name = "foveate-janitor"
    idempotent = True

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for job in [name for name in scheduler.worker_plugins if name.startswith(f"foveate-{client}-")]:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, job)


def _run(job: str, task: Any) -> tuple[Any, Exception | None, float]:
    """Errors that users can act on come back as values, or Dask would log a traceback for each."""
    try:
        function, shared = get_worker().plugins[job].loaded  # type: ignore[attr-defined]
    except Exception as error:
        return (
            None,
            FoveateError(f"the worker at {get_worker().address} cannot load the job: {reason(error)}"),
            0,
        )
    started = perf_counter()
    try:
        return function(shared, task), None, perf_counter() - started
    except (FoveateError, OSError) as error:
        return None, error, 0


class DaskRunner(Runner):
    def __init__(self, client: Client, fleet: Fleet | None = None, *, progress: bool = False) -> None:
        super().__init__(progress=progress)
        self.client = client
        self._fleet = fleet
        self._counted = float("-inf")
        self._seconds_worked = 0.0
        self._register(DashboardPage(), None)
        self._register(_Janitor(), None)
        if progress and client.dashboard_link:
            err.print(f"Dashboard: {client.dashboard_link.removesuffix('/status')}/foveate")

    def _register(self, plugin: Any, name: str | None) -> None:
        try:
            self.client.register_plugin(plugin, name=name)
        except (ImportError, AttributeError) as error:
            raise FoveateError(
                f"every member of the cluster needs Foveate {build()} ({reason(error)})"
            ) from None

    @property
    def slots(self) -> int:
        """Workers come and go, so they are counted again every second."""
        if monotonic() - self._counted > 1:
            with self._connected():
                threads = sum(self.client.nthreads().values())
            if self.progress and self._workers and not threads:
                err.print("Waiting for workers.")
            self._workers, self._counted = threads, monotonic()
        return max(1, self._workers)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.client.status != "running" or isinstance(error, OSError | FutureCancelledError):
                raise FoveateError(_GONE) from None
            raise

    @contextmanager
    def submitter(
        self, function: Callable[..., Any], shared: Any, label: str
    ) -> Iterator[Callable[[Any], Any]]:
        job = f"foveate-{self.client.id}-{uuid4().hex}"
        running: set[Future[Any]] = set()
        self._seconds_worked = 0

        def submit(task: Any) -> Future[Any]:
            running.difference_update([future for future in running if future.done()])
            with self._connected():
                running.add(
                    future := self.client.submit(_run, job, task, key=(f"{label}-{job[-32:]}", uuid4().hex))
                )
            return future

        try:
            self._register(_Job(function, shared), job)
            yield submit
        except Exception:
            # Cancelling does not stop a task that has started, and none should write after we have tidied up.
            with suppress(Exception):
                if self.client.status == "running" and self.client.nthreads():
                    with self.client.as_current():
                        wait(running, _SECONDS_TO_DRAIN)
            raise
        finally:
            if self.client.status == "running":
                with suppress(Exception):
                    self.client.cancel(list(running))
                    self.client.unregister_worker_plugin(job)

    def result(self, future: Any) -> Any:
        try:
            with self._connected():
                result, error, seconds = future.result()
        except KilledWorker:
            raise WorkerLostError from None
        if error:
            raise error
        self._seconds_worked += seconds
        return result

    def waiting(self, finished: int, total: int) -> None:
        if self.client.status != "running":
            raise FoveateError(_GONE)
        if self._fleet:
            if self._fleet.error:
                raise self._fleet.error
            self._fleet.seconds_left = self._seconds_worked * (total - finished) / max(1, finished)

    def announce(self, state: Mapping[str, Any]) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.log_event(TOPIC, {**state, "driver": self.client.id})

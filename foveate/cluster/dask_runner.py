"""The runner for Dask clusters."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from time import monotonic
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker, wait
from distributed.client import FutureCancelledError

from foveate.chunks.runner import Runner, WorkerLostError
from foveate.console import err
from foveate.errors import FoveateError


class _Job(WorkerPlugin):
    """What all tasks share. As a plugin it is sent once to each worker, to late and restarted ones too."""

    def __init__(self, function: Callable[..., Any], shared: Any) -> None:
        self._pickled = cloudpickle.dumps((function, shared))

    @cached_property
    def loaded(self) -> tuple[Callable[..., Any], Any]:
        import cv2

        cv2.setNumThreads(1)  # Dask supplies the threads
        return pickle.loads(self._pickled)


def _run(job: str, task: Any) -> tuple[Any, Exception | None]:
    """Errors that users can act on come back as values, or Dask would log a traceback for each."""
    try:
        function, shared = get_worker().plugins[job].loaded  # type: ignore[attr-defined]
        return function(shared, task), None
    except (FoveateError, OSError) as error:
        return None, error


class DaskRunner(Runner):
    def __init__(self, client: Client, *, progress: bool = False) -> None:
        super().__init__(progress=progress)
        self.client = client
        self._counted = float("-inf")
        if progress and client.dashboard_link:
            err.print(f"Dashboard: {client.dashboard_link}")

    @property
    def slots(self) -> int:
        """Workers come and go, so they are counted again every second."""
        if monotonic() - self._counted > 1:
            self._workers, self._counted = sum(self.client.nthreads().values()), monotonic()
        return max(1, self._workers)

    @contextmanager
    def submitter(
        self, function: Callable[..., Any], shared: Any, label: str
    ) -> Iterator[Callable[[Any], Any]]:
        job = f"foveate-{uuid4().hex}"
        running: set[Future[Any]] = set()

        def submit(task: Any) -> Future[Any]:
            running.difference_update([future for future in running if future.done()])
            running.add(
                future := self.client.submit(_run, job, task, key=(f"{label}-{job[8:]}", uuid4().hex))
            )
            return future

        self.client.register_plugin(_Job(function, shared), name=job)
        if self.progress and not self.client.nthreads():
            err.print("Waiting for workers to join the scheduler.")
        try:
            yield submit
        except Exception:
            # Cancelling does not stop a task that has started, and none may write after we have tidied up.
            with suppress(Exception):
                wait(running)
            raise
        finally:
            if self.client.status == "running":
                with suppress(OSError):
                    self.client.cancel(list(running))
                    self.client.unregister_worker_plugin(job)

    def result(self, future: Any) -> Any:
        try:
            result, error = future.result()
        except KilledWorker:
            raise WorkerLostError from None
        except FutureCancelledError:
            raise FoveateError("the Dask scheduler went away or cancelled the work") from None
        if error:
            raise error
        return result

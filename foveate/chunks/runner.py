"""Running tasks over items. Threads are here; `foveate.cluster` adds Dask behind the same methods."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from foveate.chunks.variables import Array
from foveate.console import counting
from foveate.errors import FoveateError

Shared = TypeVar("Shared")
Task = TypeVar("Task", bound=Sized)
Result = TypeVar("Result")

# Long enough to hide the scheduler's cost, short enough that little is lost when a run is interrupted.
_FIRST_TASK_SECONDS, _MOST_TASK_SECONDS = 0.5, 2.0


class WorkerLostError(FoveateError):
    """The process that ran a task died."""


def worker_count(workers: int | None) -> int:
    """The number asked for, or else one for each core that this process may use."""
    if workers is not None and workers < 1:
        raise FoveateError(f"workers={workers}: at least one is needed")
    return workers or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )


class Runner:
    """Runs tasks on threads of this process. Kernels and codecs release the GIL."""

    def __init__(self, workers: int | None = None, *, progress: bool = False) -> None:
        self._workers = worker_count(workers)
        self.progress = progress

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return self._workers

    @contextmanager
    def submitter(
        self, function: Callable[..., Any], shared: Any, label: str
    ) -> Iterator[Callable[[Any], Any]]:
        """Yield a function from a task to its future. No task is left running afterwards."""
        pool = ThreadPoolExecutor(self.slots)
        try:
            yield lambda task: pool.submit(function, shared, task)
        finally:
            pool.shutdown(cancel_futures=True)

    def result(self, future: Any) -> Any:
        return future.result()

    def announce(self, state: Mapping[str, Any]) -> None:
        """Show a sweep's state on the dashboard, if there is one."""

    def waiting(self, finished: int, total: int) -> None:
        """Called at least once a second while tasks run. It may raise to end them."""

    def map(
        self,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        receive: Callable[[Task, Result], None],
        *,
        label: str,
        total: int,
        fatal: Callable[[Task], Sequence[Task]] | None = None,
        pulse: Callable[[], None] = lambda: None,
    ) -> None:
        """Call `function(shared, task)` for each task, and `receive` here as each one ends.

        Tasks are drawn only as room frees up, so memory does not grow with their number.

        Parameters
        ----------
        total
            The sum of the tasks' lengths, for the progress bar.
        fatal
            Given a task that kills its worker even when it runs alone, returns smaller ones to try instead.
        pulse
            Called at least once a second.
        """
        bar = counting(label, total, self.progress)
        with self.submitter(function, shared, label) as submit, bar as advance:
            suspects: list[Task] = []
            finished = 0

            def tick() -> None:
                self.waiting(finished, total)
                pulse()

            def lost(batch: Iterable[Task]) -> Iterator[Task]:
                nonlocal finished
                for task, future in self._finished(submit, iter(batch), tick):
                    try:
                        result = self.result(future)
                    except WorkerLostError:
                        yield task
                        continue
                    receive(task, result)
                    advance(len(task))
                    finished += len(task)

            suspects += lost(tasks)
            # A dying worker takes its other tasks with it. Running alone clears the innocent ones.
            while suspects:
                for task in list(lost([suspects.pop()])):
                    if fatal is None:
                        raise WorkerLostError(
                            f"{label}: a task keeps killing its worker; is it out of memory?"
                        )
                    suspects += fatal(task)

    def _finished(
        self, submit: Callable[[Task], Any], tasks: Iterator[Task], tick: Callable[[], None]
    ) -> Iterator[tuple[Task, Any]]:
        done: SimpleQueue[tuple[Task, Any]] = SimpleQueue()
        running = 0
        while True:
            for task in islice(tasks, max(0, 2 * self.slots - running)):
                submit(task).add_done_callback(lambda future, task=task: done.put((task, future)))
                running += 1
            if not running:
                return
            tick()
            try:
                finished = done.get(timeout=1)
            except Empty:
                continue
            running -= 1
            yield finished


class Pace:
    """Cuts items into tasks by the time that earlier ones took.

    The first are short, for early results. Later ones are longer, since each costs the scheduler some time.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._items_a_task = 1.0
        self._worked = 0.0

    def blocks(self, items: Array) -> Iterator[Array]:
        start = 0
        while start < len(items):
            # Blocks shrink near the end, so that the workers finish together.
            count = max(1, int(min(self._items_a_task, (len(items) - start) / (2 * self._runner.slots))))
            yield items[start : start + count]
            start += count

    def record(self, count: int, seconds: float) -> None:
        self._worked += seconds
        wanted = min(_FIRST_TASK_SECONDS + self._worked / 4, _MOST_TASK_SECONDS)
        self._items_a_task = min(4 * self._items_a_task, count * wanted / seconds)

"""Adaptive scaling for batch jobs.

Dask's own goes by the tasks on the scheduler, and Foveate submits only a few at a time. The driver knows how
much work is left, so it sets the number of jobs.
"""

import threading
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Any
from uuid import uuid4

from foveate.errors import FoveateError, reason

# A job should get at least this much work, to be worth its time in the queue.
SECONDS_OF_WORK_A_WORKER = 30.0
_SECONDS_BETWEEN_CHECKS = 1.0
_SECONDS_TO_RESTART = 20
_MOST_FAILED_STARTS = 2


class Fleet:
    """Keeps as many jobs as the work needs, replacing those that end. `error` says why it has given up."""

    def __init__(self, cluster: Any, folder: Path, most: int) -> None:
        self.cluster = cluster
        self.seconds_left = 0.0
        self.error: FoveateError | None = None
        self._folder = folder
        self._most = most
        self._processes = len(cluster.new_spec.get("group", [""]))
        self._last_seen: dict[str, float] = {}
        self._failed_starts = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    @staticmethod
    def mark(folder: Path, job: str) -> Path:
        """A file that appears when the job ends. If the job was refused, it holds the reason."""
        return folder / f"{job}.ended"

    def __enter__(self) -> "Fleet":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _watch(self) -> None:
        try:
            self.cluster.sync(self._adjust)
            while not self._stopping.wait(_SECONDS_BETWEEN_CHECKS):
                self.cluster.sync(self._adjust)
        except Exception as error:
            self.error = FoveateError(reason(error))

    async def _adjust(self) -> None:
        cluster, now = self.cluster, monotonic()
        names = {worker.name: worker for worker in cluster.scheduler.workers.values()}
        jobs = {
            job: [names[job + suffix] for suffix in spec.get("group", [""]) if job + suffix in names]
            for job, spec in cluster.worker_spec.items()
        }
        self._last_seen |= {job: now for job, workers in jobs.items() if workers}
        if names:
            self._failed_starts = 0
        surplus = [job for job, workers in jobs.items() if not workers and self._has_ended(job, now)]
        needed = ceil(self.seconds_left / SECONDS_OF_WORK_A_WORKER / self._processes)
        wanted = max(1, min(needed, self._most // self._processes))
        # Jobs at work are kept, since a new one would have to queue; the idle and the queued may go.
        spare = [
            job
            for job, workers in jobs.items()
            if job not in surplus and not any(w.processing for w in workers)
        ]
        surplus += sorted(spare, key=lambda job: bool(jobs[job]))[: max(0, len(jobs) - len(surplus) - wanted)]
        for job in surplus:
            del cluster.worker_spec[job]
        while len(cluster.worker_spec) < wanted:
            cluster.worker_spec[f"foveate-{uuid4().hex[:12]}"] = cluster.new_spec
        await cluster  # submits and cancels jobs to match

    def _has_ended(self, job: str, now: float) -> bool:
        marked = self.mark(self._folder, job).exists()
        if job in self._last_seen:
            return marked or now - self._last_seen[job] > _SECONDS_TO_RESTART
        if marked and (refusal := self.mark(self._folder, job).read_text().strip()):
            # With other jobs accepted, this is the site's limit on their number.
            self._most = sum(bool(other.job_id) for other in self.cluster.workers.values()) * self._processes
            if not self._most:
                raise FoveateError(f"the batch system refused a job: {refusal}")
            return True
        self._failed_starts += marked
        if self._failed_starts >= _MOST_FAILED_STARTS and not self.cluster.scheduler.workers:
            logs = self.cluster.new_spec["options"]["log_directory"]
            cause = "the nodes may lack this version of Foveate, or a route to this machine"
            raise FoveateError(f"jobs end before their workers join; {cause}. Their logs are in {logs}")
        return marked

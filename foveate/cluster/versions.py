"""Keeping workers with other code out: their results would be filed as ours."""

from functools import cache
from pathlib import Path

from distributed import Status, Worker, WorkerPlugin
from xxhash import xxh3_64

import foveate
from foveate.errors import FoveateError


@cache
def build() -> str:
    """The version, with a hash of the source: installs from git share a version number."""
    digest = xxh3_64()
    for path in sorted(Path(foveate.__file__).parent.rglob("*.py")):
        digest.update(path.read_text("utf-8").encode())
    return f"{foveate.__version__} (build {digest.hexdigest()[:8]})"


def check_build(wanted: str, worker: Worker) -> None:
    if build() != wanted:
        raise FoveateError(f"the worker at {worker.address} has Foveate {build()}, not {wanted}")


class SameVersion(WorkerPlugin):
    """Closes any worker with another Foveate as it joins, before it runs a task."""

    name = "foveate-version"

    def __init__(self) -> None:
        self.build = build()

    def setup(self, worker: Worker) -> None:
        try:
            check_build(self.build, worker)
        except FoveateError as error:
            worker.status = Status.closing_gracefully
            worker.loop.add_callback(worker.close, reason=str(error))
            raise

"""A video from a camera that moves between two views."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from annotated_types import Interval

from foveate import ops
from foveate.api import Job, Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import checked
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import Step, computed
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.cluster import Cluster, connect
from foveate.console import counting
from foveate.datasets.video import check_video_file, write_video
from foveate.errors import located
from foveate.ops.filters.levels import as_bytes


@checked
def video_bullet_time(
    store: Address,
    out: Address,
    *,
    left: str | None = None,
    right: str | None = None,
    frames: Annotated[int, Interval(ge=2, le=10_000)] = 60,
    fps: Annotated[float, Interval(ge=1, le=240)] = 30.0,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> int:
    """Freeze the first selected item, and move the camera from its left view to its right one and back.

    The file may be .mp4, .avi, .gif or .webp.

    Parameters
    ----------
    left
        The view to start from, such as view0. By default the store's.
    right
        The view to turn at.
    frames
        For the whole round.
    fps
        Frames a second.
    """
    check_video_file(file := Location.of(out), overwrite)
    rectified = "left_disparity" in readable_variables(Store.open(store))
    operator = ops.interpolate_view if rectified else ops.interpolate_to_camera
    settings = {"left": left, "right": right} | ({} if rectified else {"target": "none"})
    job = Job.plan(store, operator, settings, split, items)
    # Easing in and out hides the turn.
    positions = (1 - np.cos(2 * np.pi * np.arange(frames) / frames)) / 2
    steps = [
        Step(operator, {**job.step.parameters, "position": float(at)}, job.step.inputs) for at in positions
    ]
    with connect(cluster, workers, progress=False) as runner, counting("render", frames, progress) as advance:

        def rendered() -> Iterator[Array]:
            for start in range(0, frames, size := 4 * runner.slots):
                done: dict[range, Array] = {}
                tasks = [range(at, at + 1) for at in range(start, min(start + size, frames))]
                runner.map(
                    _render, (job.source, steps), tasks, done.__setitem__, label="render", total=len(tasks)
                )
                advance(len(tasks))
                yield from map(done.__getitem__, tasks)

        with located(f"item {job.names[0]}"):
            write_video(file, rendered(), fps)
    return frames


def _render(job: tuple[Source, Sequence[Step]], frame: range) -> Array:
    source, steps = job
    (get,) = source.getters(np.array([0]))
    return as_bytes(computed(steps[frame.start].outputs[0], get))

"""Work along a store's clips: labels that stay the same, and videos with results drawn over them."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Gt, Interval

from foveate import ops
from foveate.api import Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import checked
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import find_input, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import KNOWN, Array, Variable
from foveate.chunks.writing import Output, updating
from foveate.cluster import Cluster, connect
from foveate.console import counting
from foveate.datasets.video import check_video_file, write_video
from foveate.errors import FoveateError, located, some, unknown
from foveate.ops.filters.levels import as_bytes
from foveate.ops.motion.colours import usual_speed
from foveate.ops.motion.tracking import Tracker
from foveate.ops.segmentation.cracks import renumbered
from foveate.report.drawing import tinted


def _clips(store: Store, positions: Array) -> dict[str, Array]:
    """Each clip's frames in order, as numbers within the positions."""
    if "clip" not in store or not (store.column("clip")[positions] != "").any():
        raise FoveateError("has no clips; import with --format frames or video")
    names, numbers = (store.column(name)[positions] for name in ("clip", "frame_number"))
    order = np.lexsort((numbers, names.astype(str)))
    runs = np.split(order, np.flatnonzero(names[order][1:] != names[order][:-1]) + 1)
    return {names[run[0]]: run for run in runs if names[run[0]]}


def track(
    store: Address,
    *,
    input: str = "labels",
    output: str = "tracks",
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> int:
    """Store labels under numbers that stay the same through each clip. Returns how many tracks there are.

    They are carried along the store's `flow`, or else along one that is computed on the way.
    """
    opened = Store.open(store)
    with located(opened.location):
        find_input(KNOWN["labels"], input, stored_scope(readable_variables(opened)))
        positions = opened.having(opened.select(split, items), [input])
        clips = _clips(opened, positions)
        positions = positions[np.sort(np.concatenate(list(clips.values())))]
    source, tables = Source.of(opened, positions, [input, "flow", "image", "next_frame"]), {}
    with updating(opened, overwrite) as writer, connect(cluster, workers, progress=progress) as runner:
        writer.claim(output)
        runner.map(
            _follow,
            (source, input),
            _clips(opened, positions).values(),
            lambda frames, found: tables.update(zip(frames.tolist(), found, strict=True)),
            label="track",
            total=len(positions),
        )
        made = {"operator": "track", "version": 1, "parameters": {}, "inputs": {"labels": input}}
        produce = partial(_renumber, source, input, output, tables)
        writer.write_variables(
            [Output(Variable(output, dtype="int32"), made)], positions, produce, runner, "write"
        )
    return sum(
        max(int(tables[item].max()) for item in frames) for frames in _clips(opened, positions).values()
    )


def _follow(job: tuple[Source, str], frames: Array) -> list[Array]:
    (source, name), tracker, tables = job, Tracker(), []
    for item in frames.tolist():
        (get,), flow = source.getters(np.array([item])), None
        if "flow" in source.rasters and source.has("flow", item):
            flow = get("flow")
        elif source.has("next_frame", item):
            flow = ops.optical_flow(get("image"), get("next_frame"), preset="fast")
        tables.append(tracker.follow(get(name), flow))
    return tables


def _renumber(
    source: Source, name: str, output: str, tables: dict[int, Array], positions: Array
) -> Iterator[dict[str, Array]]:
    items = np.searchsorted(source.positions, positions)
    for item, get in zip(items.tolist(), source.getters(items), strict=True):
        yield {output: tables[item][renumbered(get(name))[0]]}


@checked
def video_overlay(
    store: Address,
    out: Address,
    *,
    input: str | None = None,
    speed: Annotated[float, Gt(0)] | None = None,
    fps: Annotated[float, Interval(ge=0.1, le=240)] = 24.0,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    progress: bool = False,
) -> int:
    """Play one clip with its labels, mask or flow drawn over it. Returns the number of frames.

    Parameters
    ----------
    input
        The stored variable to draw. By default the first there is of tracks, objects, labels and flow.
    speed
        The flow, in pixels a frame, at which colours are full. By default it is taken from ten frames.
    fps
        Frames a second.
    """
    opened, file = Store.open(store), Location.of(out)
    check_video_file(file, overwrite)
    with located(opened.location):
        drawable = [
            name
            for name, each in opened.variables.items()
            if each.kind == "field" or (each.kind == "map" and "int" in each.dtype)
        ]
        name = input or next(
            (name for name in ("tracks", "objects", "labels", "flow") if name in drawable), "tracks"
        )
        if name not in drawable:
            raise unknown("labels or flow", name, drawable)
        positions = opened.having(opened.select(split, items), [name])
        if len(clips := _clips(opened, positions)) > 1:
            raise FoveateError(
                f"has the clips {some(list(clips))}; choose one, as in --items '{next(iter(clips))}*'"
            )
        (frames,) = clips.values()
    source, is_flow = Source.of(opened, positions, [name, "image"]), opened.variables[name].kind == "field"
    if is_flow and not speed:
        speed = max(usual_speed(get(name)) for get in source.getters(frames[:: max(1, len(frames) // 10)]))

    def pictures() -> Iterator[Array]:
        with counting("video", len(frames), progress) as advance:
            for item in frames.tolist():
                (get,) = source.getters(np.array([item]))
                image, values = as_bytes(get("image")), get(name)
                yield (
                    (0.3 * image + 0.7 * ops.flow_picture(values, speed=speed)).astype(np.uint8)
                    if is_flow
                    else tinted(image, values)
                )
                advance(1)

    write_video(file, pictures(), fps)
    return len(frames)

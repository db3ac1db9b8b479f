"""Optical flow against OpenCV, and moving objects on DAVIS."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import foveate
from benchmarks.harness import FOVEATE, GIGABYTE, Figure, Workspace, process, speedup, timed
from foveate import ops
from foveate.datasets.images import read_pixels
from foveate.datasets.importing import FORMATS


def _pairs(source: Path, format: str) -> Iterator[tuple[np.ndarray, ...]]:
    listing = FORMATS[format](source)
    names = list(listing.images)
    for name, truth in listing.layers["true_flow"].items():
        frames = (read_pixels(listing.images[each])[0] for each in names[names.index(name) :][:2])
        yield (*(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in frames), truth.read())


def flow(space: Workspace) -> Iterator[Figure]:
    methods: dict[str, Callable[..., np.ndarray]] = {
        "DeepFlow": lambda a, b: cv2.optflow.createOptFlow_DeepFlow().calc(a, b, None),
        "DIS": lambda a, b: cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None),
        "accurate": ops.optical_flow,
        "fast": partial(ops.optical_flow, preset="fast"),
    }
    for title, format, most in (
        ("Middlebury", "middlebury-flow", 0.235),
        ("the KITTI pair", "kitti-flow", np.inf),
    ):
        pairs, errors, seconds = list(_pairs(space.data / format, format)), {}, {}
        for name, method in methods.items():
            errors[name] = np.mean([ops.flow_scores(method(a, b), truth)["epe"] for a, b, truth in pairs])
            seconds[name] = np.mean([timed(partial(method, a, b)) for a, b, _ in pairs])
        others = ", ".join(f"{name} {error:.3g}" for name, error in errors.items() if name != "accurate")
        yield Figure(
            f"optical_flow on {title}, end-point error", errors["accurate"], "px", others, at_most=most
        )
        yield speedup(f"optical_flow on {title} / DeepFlow", seconds["DeepFlow"], seconds["accurate"], 2)
        yield speedup(f"the fast preset on {title} / DIS medium", seconds["DIS"], seconds["fast"])


def objects(space: Workspace) -> Iterator[Figure]:
    foveate.import_dataset(space.data / "davis", store := space.fresh() / "s", format="davis")
    means = foveate.score("objects", store, input="moving_objects").mean()
    yield Figure(
        "moving_objects on DAVIS, IoU", means["iou"], "", f"boundary F {means['boundary_f']:.3f}", 0.55
    )
    frames = foveate.open(store)["image"][10:12].to_numpy()
    for operator in (ops.moving_objects, ops.segment_motion):
        yield Figure(f"{operator.name} at 854x480, with its flow", timed(partial(operator, *frames)), "s")
    writer = cv2.VideoWriter(
        str(video := space.fresh() / "long.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (854, 480)
    )
    for shift in range(3000):
        writer.write(np.roll(frames[0], shift, axis=1))
    writer.release()
    run = process(*FOVEATE, "import", video, space.fresh() / "s")
    yield Figure(
        "importing 3,000 such frames (3.7 GB) from a video, peak",
        run.driver_bytes / GIGABYTE,
        "GB",
        f"{run.seconds:.3g} s",
        at_most=1,
    )

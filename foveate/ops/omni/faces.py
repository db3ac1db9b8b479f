"""Viola and Jones's face detector on the unwrapped image, and its scores."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from annotated_types import Ge, Interval, doc

from foveate.chunks.operator import operator
from foveate.chunks.pooling import COUNTS, Pooled, Pooling
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.filters.levels import as_bytes
from foveate.ops.omni.cameras import Side
from foveate.ops.omni.files import CameraOrFile
from foveate.ops.omni.unwrapping import UpsideDown, strip_of, unwrapped

Merge = Annotated[int, Ge(0), doc("A face needs more than this many overlapping windows.")]

# `box` is the left, top, width and height of the `outline`, which runs round the face in the original image.
DETECTION = np.dtype(
    [("confidence", float), ("windows", int), ("box", float, 4), ("outline", float, (16, 2))]
)

SCORES = (
    Variable("tpr", "score", "the share of the true faces that are found"),
    Variable(
        "false_positives", "score", "detections of no face, or of one a second time", lower_is_better=True
    ),
)
_CONFIDENCES = np.arange(150) / 10
# Windows are of one face if each side is within this share of their size, as in OpenCV.
_ALIKE = 0.2
_STEPS = np.r_[0:5, 4, 4, 4, 4:-1:-1, 0, 0, 0] / 4
_AROUND = np.column_stack([_STEPS, np.roll(_STEPS, 4)])


@operator(output="detections")
def detect_faces(
    image: Array,
    *,
    camera: CameraOrFile | None = None,
    method: Literal["spherical", "cylindrical", "polynomial"] = "spherical",
    merge: Merge = 3,
    cascade: Literal["default", "alt", "alt2"] = "default",
    growth: Annotated[float, Interval(ge=1.01, le=2)] = 1.1,
    width: Side | None = None,
    upside_down: UpsideDown = False,
) -> Array:
    """Frontal faces, the surest first, as records of confidence, windows, box and outline.

    A confidence is the most by which any of a face's windows passed the cascade's last stage.

    Parameters
    ----------
    camera
        See unwrap. Without one the image is searched as it is.
    method
        See unwrap.
    cascade
        Which of OpenCV's frontal face cascades.
    growth
        Each size of window is this many times the last.
    width
        Of the strip. Faces must span 24 of its pixels.
    """
    grey, strip = cv2.cvtColor(as_bytes(image), cv2.COLOR_RGB2GRAY), None
    if camera:
        strip = strip_of(camera=camera, method=method, width=width, upside_down=upside_down)
        grey = unwrapped(grey, strip, "cubic")
    faces = _merged(
        *_windows(grey.tobytes(), grey.shape, cascade, growth, bool(strip)), grey.shape[1] if strip else None
    )
    found = np.zeros(len(faces := faces[faces[:, 4] > merge]), DETECTION)
    x, y = np.moveaxis(faces[:, None, :2] + faces[:, None, 2:3] * _AROUND, 2, 0)
    found["outline"] = outlines = np.stack(strip.to_image(x, y) if strip else (x, y), axis=2)
    found["box"] = np.hstack([outlines.min(axis=1), np.ptp(outlines, axis=1)])
    found["confidence"], found["windows"] = faces[:, 3], faces[:, 4]
    return found


@lru_cache(maxsize=4)
def _windows(
    pixels: bytes, shape: tuple[int, ...], cascade: str, growth: float, closed: bool
) -> tuple[Array, Array]:
    """Each passing window's left, top and side, and its confidence. A closed strip runs on past its seam.

    Remembered, since a sweep merges the same windows by several thresholds.
    """
    grey = np.frombuffer(pixels, np.uint8).reshape(shape)
    file = Path(cv2.__file__).with_name("data") / f"haarcascade_frontalface_{cascade}.xml"
    if not (hasattr(cv2, "CascadeClassifier") and file.exists()):
        raise FoveateError(
            "needs the cascades of opencv-contrib-python-headless; uninstall other OpenCV packages"
        )
    searched = np.pad(grey, ((0, 0), (0, min(grey.shape) * closed)), "wrap")
    boxes, _, sums = cv2.CascadeClassifier(str(file)).detectMultiScale3(
        searched, growth, 0, outputRejectLevels=True
    )
    last = float(re.findall(rb"<stageThreshold>([^<]*)", file.read_bytes())[-1])
    rows = np.column_stack([np.reshape(boxes, (-1, 4))[:, :3], np.ravel(sums) - last])
    rows = np.unique(rows[rows[:, 0] < grey.shape[1]], axis=0)  # threads report them in any order
    return rows[:, :3], np.maximum(rows[:, 3], 0)


def _merged(windows: Array, confidences: Array, period: int | None) -> Array:
    """A row for each face: left, top, side, confidence and its count of windows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    if not len(windows):
        return np.empty((0, 5))
    around = period or 2**30

    def apart(first: Array, second: Array) -> Array:
        return (first - second + around / 2) % around - around / 2

    near = KDTree(windows[:, :2], boxsize=[around, 0]).query_ball_point(
        windows[:, :2], _ALIKE * windows[:, 2], p=np.inf
    )
    one, other = np.repeat(np.arange(len(near)), list(map(len, near))), np.concatenate(near)
    gaps, sides = apart(windows[one], windows[other]), np.minimum(windows[one, 2], windows[other, 2])
    alike = np.abs(np.hstack([gaps[:, :2], gaps[:, :2] + gaps[:, 2:]])).max(axis=1) <= _ALIKE * sides
    count, groups = connected_components(
        coo_array((alike[alike], (one[alike], other[alike])), shape=(len(near),) * 2), directed=False
    )
    faces = []
    for own in (groups == group for group in range(count)):
        first = windows[own][0]
        left, top, side = first + np.column_stack(
            [apart(windows[own, 0], first[0]), windows[own, 1:] - first[1:]]
        ).mean(axis=0)
        faces.append([left, top, side, confidences[own].max(), own.sum()])
    left, top, side, confidence, support = (table := np.array(faces)).T
    # What lies within a face with more windows is a part of that.
    offsets = np.maximum(
        np.abs(apart((left + side / 2)[:, None], left + side / 2)),
        np.abs((top + side / 2)[:, None] - top - side / 2),
    )
    within = (offsets + side[:, None] / 2 <= side * (0.5 + _ALIKE)) & (support[:, None] < support)
    return table[(order := np.argsort(-confidence, kind="stable"))[~within.any(axis=1)[order]]]


def pool_faces(counts: Array) -> Pooled:
    found, false, true = counts[..., 1:].sum(axis=0).T
    curve = {"threshold": _CONFIDENCES, "false_positives": false, "tpr": found / np.maximum(true, 1)}
    return Pooled({"overall_tpr": curve["tpr"][0], "all_false_positives": false[0], "faces": true[0]}, curve)


@operator(output=SCORES, suite="faces", pooling=Pooling(lambda _: len(_CONFIDENCES), 4, pool_faces))
def face_scores(
    detections: Array, true_faces: Array, *, rule: Literal["paper", "iou"] = "paper"
) -> dict[str, Any]:
    """Faces found and false positives, measured in the original image. Each true face can be found once.

    Parameters
    ----------
    rule
        paper: 70 % of a detection's area lies on the face (Dupuis et al. 2014). iou: intersection over union
        is 0.5.
    """
    from skimage.draw import polygon

    if detections.dtype != DETECTION:
        raise FoveateError("detections must be the records that detect_faces gives")
    numbers, areas = np.unique(true_faces[true_faces != 0], return_counts=True)
    taken, hits = np.zeros(len(numbers), bool), np.zeros(len(detections), bool)
    for at in np.argsort(-detections["confidence"], kind="stable"):
        x, y = detections["outline"][at].T - 0.5
        rows, columns = polygon(y, x, true_faces.shape[1:])
        under = true_faces[:, rows, columns]
        shared = np.bincount(np.searchsorted(numbers, under[under != 0]), minlength=len(numbers)) * ~taken
        overlaps = (
            shared / max(len(rows), 1) / 0.7
            if rule == "paper"
            else shared / (areas + len(rows) - shared) / 0.5
        )
        if overlaps.max(initial=0) >= 1:
            taken[overlaps.argmax()] = hits[at] = True
    sure = detections["confidence"] >= _CONFIDENCES[:, None]
    counts = np.column_stack(
        [
            _CONFIDENCES,
            (sure & hits).sum(axis=1),
            (sure & ~hits).sum(axis=1),
            np.full(len(sure), len(numbers)),
        ]
    )
    return {"tpr": taken.mean() if len(numbers) else np.nan, "false_positives": np.sum(~hits), COUNTS: counts}

"""Calibrating a mirror or fisheye camera from photographs, and listing the faces that it sees."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from foveate import ops
from foveate.api import Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import checked
from foveate.chunks.runner import Runner
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, size_text
from foveate.cluster import Cluster, connect
from foveate.datasets.files import IMAGE_SUFFIXES, find_files
from foveate.datasets.images import read_headers, read_pixels
from foveate.datasets.options import option_numbers
from foveate.errors import FoveateError, located
from foveate.ops.filters.levels import as_bytes
from foveate.ops.omni.boards import board_points, find_board
from foveate.ops.omni.calibration import FEWEST_VIEWS, Calibration
from foveate.ops.omni.cameras import Side
from foveate.ops.omni.faces import Merge
from foveate.ops.omni.files import CameraOrFile, camera_json
from foveate.ops.omni.rectangles import board_squares, unwrapping_cost
from foveate.ops.omni.unwrapping import UpsideDown
from foveate.report.drawing import outlined, photo_uri
from foveate.report.findings import Findings, Part, refuse_existing
from foveate.studies.selection import reduction

Around = Literal["spherical", "cylindrical", "polynomial"]


def calibrate(
    folder: str | PathLike[str],
    out: "Address | None" = None,
    *,
    board: str,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Findings:
    """Find a checkerboard of `board="8x6"` inner corners in each photograph, and fit a camera.

    It writes camera.json, the errors and a report. The result's `model` is the `Calibration`.
    """
    sides = option_numbers(board, 2, "--board", "COLUMNSxROWS of inner corners, such as 8x6")
    if not all(3 <= side <= 100 and side.is_integer() for side in sides):
        raise FoveateError(f"--board {board}: must count 3 to 100 inner corners each way")
    refuse_existing(out, ["camera.json", "views.csv", "unwrapping.csv"], overwrite)
    files, runner, (columns, rows) = (
        find_files(Path(folder), IMAGE_SUFFIXES),
        Runner(workers, progress=progress),
        map(int, sides),
    )
    paths, found = list(files.values()), dict[range, Any]()
    sizes = [header[:2] for header in read_headers(paths, runner)]
    for path, size in ((path, size) for path, size in zip(paths, sizes, strict=True) if size != sizes[0]):
        raise FoveateError(f"{path}: is {size_text(size)}, and {paths[0].name} {size_text(sizes[0])}")
    tasks = [range(at, at + 1) for at in range(len(paths))]
    runner.map(_search, (paths, columns, rows), tasks, found.__setitem__, label="boards", total=len(paths))
    seen = [task.start for task in tasks if isinstance(found[task], np.ndarray)]
    others = [each for each in found.values() if isinstance(each, tuple)]
    with located(folder):
        usual = max(sorted(others), key=others.count, default=None)
        if usual and others.count(usual) > len(seen):
            raise FoveateError(f"the board has {usual[0]}x{usual[1]} inner corners, not {columns}x{rows}")
        if len(seen) < FEWEST_VIEWS:
            raise FoveateError(
                f"a board of {columns}x{rows} inner corners is in {len(seen)} of {len(paths)} images; "
                f"{FEWEST_VIEWS} are needed"
            )
        points, pixels = (
            np.array([board_points(columns, rows)] * len(seen)),
            np.array([found[tasks[at]] for at in seen]),
        )
        fitted = ops.calibrate_omni(points, pixels, image_size=sizes[0][::-1])
    findings = _calibration_findings(fitted, list(files), seen, board_squares(points, pixels), paths[seen[0]])
    if out is not None:
        (Location.of(out) / "camera.json").write(camera_json(fitted.camera))
        findings.write(out)
    return findings


def _search(job: tuple[Sequence[Path], int, int], task: range) -> Any:
    return find_board(read_pixels(job[0][task.start])[0], *job[1:])


def _calibration_findings(
    fitted: Calibration, names: list[str], seen: list[int], squares: Array, shown: Path
) -> Findings:
    views = pd.DataFrame({"image": names, "rms": np.nan, "largest": np.nan, "corners": 0, "note": "no board"})
    for at, errors, counted in zip(seen, fitted.errors, fitted.counted, strict=True):
        own, note = (
            errors[counted] if counted.any() else errors,
            "" if counted.all() else f"{np.sum(~counted)} corners left out",
        )
        views.iloc[at, 1:] = [np.sqrt(np.mean(own**2)), own.max(), counted.sum(), note]
    camera, image = fitted.camera, as_bytes(read_pixels(shown)[0])
    methods = [
        each for each in get_args(Around) if each != "cylindrical" or camera.angles[1] > np.radians(21)
    ]
    costs = pd.DataFrame(
        {"method": methods, "cost": [unwrapping_cost(camera, squares, each) for each in methods]}
    )
    costs["cost_at_equal_rows"] = [
        unwrapping_cost(camera, squares, each, equal_rows=True) for each in methods
    ]
    strips = [(each, photo_uri(ops.unwrap(image, camera=camera, method=each), 1100)) for each in methods]
    lead = f"RMS error {fitted.rms:.3f} pixels over {len(fitted.views_used)} of {len(names)} images."
    terms = ", ".join(f"{each:.3f}" for each in camera.polynomial or ())
    parts = [
        Part(
            "Views",
            "Errors in pixels, and every board's squares over the first image.",
            views,
            pictures=[(shown.name, photo_uri(outlined(image, squares)))],
        ),
        Part(
            "Unwrapping",
            f"The cost is 0 if all squares become rectangles. The polynomial's a1 to a4: {terms}.",
            costs,
            pictures=strips,
            wide=True,
        ),
    ]
    return Findings(
        "Camera calibration", lead, "", {"views": views, "unwrapping": costs}, views, parts, fitted
    )


@checked
def study_faces(
    store: Address,
    out: "Address | None" = None,
    *,
    camera: CameraOrFile | None = None,
    method: Around = "spherical",
    merge: Merge = 3,
    width: Side | None = None,
    upside_down: UpsideDown = False,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> Findings:
    """Detect faces, and write their boxes in the original images to faces.csv.

    Parameters
    ----------
    camera
        What `foveate calibrate` wrote. Without one the images are searched as they are.
    method
        The unwrapping.
    width
        Of the strip. Faces must span 24 of its pixels.
    """
    refuse_existing(out, ["faces.csv"], overwrite)
    opened = Store.open(store)
    job = reduction(opened, opened.select(split, items), ["image"])
    detect = partial(
        _detect,
        {"camera": camera, "method": method, "merge": merge, "width": width, "upside_down": upside_down},
    )
    with connect(cluster, workers, progress=progress) as runner:
        found = job.each(detect, runner, "faces")
    faces, counts = np.concatenate(found), np.array(list(map(len, found)))
    table = pd.DataFrame(
        {"item": np.repeat(job.names, counts)}
        | dict(zip(("left", "top", "width", "height"), faces["box"].T, strict=True))
    )
    table = table.assign(confidence=faces["confidence"], windows=faces["windows"])
    shown = np.argsort(-counts, kind="stable")[:8]
    pictures = [
        (job.names[at], photo_uri(outlined(as_bytes(get("image")), found[at]["outline"])))
        for at, get in zip(shown, job.source.getters(shown), strict=True)
    ]
    parts = [
        Part("Detections", "The items with the most.", pictures=pictures),
        Part("Boxes", "In the images' pixels.", table),
    ]
    findings = Findings(
        "Faces",
        f"{len(faces):,} faces in {len(found):,} items.",
        opened.group.attributes.get("credit", ""),
        {"faces": table},
        None,
        parts,
    )
    if out is not None:
        findings.write(out)
    return findings


def _detect(settings: dict[str, Any], values: dict[str, Any]) -> Array:
    return ops.detect_faces(values["image"], **settings)

"""Calibration against OpenCV's omnidir, the unwrapping's optimiser against brute force, and unwrapping."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

import foveate
from benchmarks.harness import Figure, Workspace, once, speedup, timed
from foveate import SphereCamera, ops
from foveate.datasets.images import read_pixels
from foveate.ops.omni.adjustment import Fit, adjusted, planar_poses
from foveate.ops.omni.boards import board_points, find_board
from foveate.ops.omni.rectangles import SLOPES, PolynomialCost, board_squares, optimised, unwrapping_cost
from foveate.ops.omni.strips import Strip

Corners = tuple[np.ndarray, np.ndarray, tuple[int, int]]


@cache
def mirror(data: Path) -> Corners:
    pixels = np.array(
        [find_board(read_pixels(path)[0], 8, 6) for path in sorted(data.glob("catadioptric/*.png"))]
    )
    return np.array([board_points(8, 6)] * len(pixels)), pixels, (1280, 1024)


def omnidir(data: Path) -> Corners:
    storage = cv2.FileStorage(str(data / "omnidir/omni_calib_data.xml"), cv2.FILE_STORAGE_READ)
    nodes = (storage.getNode(name) for name in ("objectPoints", "imagePoints"))
    points, pixels = (
        np.array([node.at(at).mat()[:, 0] for at in range(node.size())], float) for node in nodes
    )
    return points, pixels + 0.5, (1280, 960)


def _opencv(
    points: np.ndarray, pixels: np.ndarray, size: tuple[int, int]
) -> tuple[float, SphereCamera, np.ndarray]:
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-8
    rms, k, xi, d, *_, kept = cv2.omnidir.calibrate(
        list(points[:, None]), list(pixels[:, None] - 0.5), size, None, None, None, 0, until
    )
    camera = SphereCamera(
        focal=(k[0, 0], k[1, 1]),
        center=tuple(k[:2, 2] + 0.5),
        skew=k[0, 1],
        xi=xi.item(),
        distortion=(*d.ravel(), 0, 0, 0),
    )
    return rms, camera, kept.ravel()


def _unseen(camera: SphereCamera, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The errors of views when only their poses are fitted."""
    points = points - points.mean(axis=1, keepdims=True)
    fit = Fit(camera.values, planar_poses(points, np.nan_to_num(camera.unproject(pixels), nan=3**-0.5)))
    return adjusted(fit, points, pixels, np.r_[:0], np.ones(pixels.shape[:2], bool)).errors(points, pixels)


def _rms(errors: object) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def calibration(space: Workspace) -> Iterator[Figure]:
    for name, (points, pixels, size) in (
        ("catadioptric", mirror(space.data)),
        ("omnidir", omnidir(space.data)),
    ):
        ours, (theirs, _, kept) = (
            ops.calibrate_omni(points, pixels, image_size=size),
            _opencv(points, pixels, size),
        )
        detail = (
            f"OpenCV {theirs:.3f} on {len(kept)} views; Foveate {ours.rms:.3f} on {len(ours.views_used)} "
            f"of {len(points)}"
        )
        yield Figure(
            f"calibrating {name}, RMS on OpenCV's views",
            _rms(ours.errors[kept]),
            "px",
            detail,
            at_most=theirs,
        )
        left_out = []
        for view in range(len(points)):
            rest = np.delete(points, view, 0), np.delete(pixels, view, 0)
            cameras = ops.calibrate_omni(*rest, image_size=size).camera, _opencv(*rest, size)[1]
            left_out.append([_unseen(each, points[[view]], pixels[[view]]) for each in cameras])
        mine, other = map(_rms, np.swapaxes(left_out, 0, 1))
        yield Figure(f"calibrating {name}, RMS on each view left out", mine, "px", f"OpenCV {other:.3f}")
        yield speedup(
            f"calibrating {name} / OpenCV",
            once(partial(_opencv, points, pixels, size)),
            timed(partial(ops.calibrate_omni, points, pixels, image_size=size)),
        )


def _brute_force(cost: PolynomialCost) -> float:
    """The paper's: steps of 0.1 within -5..5, and then ever finer ones within the twenty best."""
    low, high = np.full(3, -5.0), np.full(3, 5.0)
    for step in (0.1, 0.01, 0.001):
        grid = np.stack(
            np.meshgrid(*(np.arange(a, b + step / 2, step) for a, b in zip(low, high, strict=True))), -1
        ).reshape(-1, 3)
        grid = np.column_stack([grid, 1 - grid.sum(axis=1)])
        grid = grid[np.abs(grid[:, 3]) <= 5]
        costs = np.array(list(map(cost, grid)))
        best = [at for at in np.argsort(costs)[:1000] if (grid[at] @ SLOPES).min() > 0][:20]
        low, high = grid[best, :3].min(axis=0), grid[best, :3].max(axis=0)
    return costs[best[0]]


def unwrapping(space: Workspace) -> Iterator[Figure]:
    points, pixels, size = mirror(space.data)
    camera, squares = (
        ops.calibrate_omni(points, pixels, image_size=size).camera,
        board_squares(points, pixels),
    )
    found: list[float] = []
    seconds = once(lambda: found.append(_brute_force(PolynomialCost.of(camera, squares))))
    others = ", ".join(
        f"{name} {unwrapping_cost(camera, squares, name, True):.5f}" for name in ("spherical", "cylindrical")
    )
    yield Figure(
        "polynomial unwrapping's cost",
        unwrapping_cost(camera, squares, "polynomial"),
        "",
        f"at its size: {others}, brute force {found[0]:.5f}",
        at_most=found[0],
    )
    yield speedup("its optimiser / brute force", seconds, timed(partial(optimised, camera, squares)), 100)

    greys = [read_pixels(path)[0] for path in sorted(space.data.glob("catadioptric/*.png"))]
    y, x = np.indices((strip := Strip(camera)).shape) + 0.5
    ready = [np.float32(each - 0.5) for each in strip.to_image(x, y)]
    for name, images in (("grey", greys), ("RGB", [np.dstack([each] * 3) for each in greys])):
        theirs = min(
            timed(
                lambda maps=maps, images=images: [
                    cv2.remap(each, *maps, cv2.INTER_LINEAR) for each in images
                ],
                9,
            )
            for maps in (ready, cv2.convertMaps(*ready, cv2.CV_16SC2))
        )
        ours = timed(lambda images=images: [ops.unwrap(each, camera=camera) for each in images], 9)
        yield speedup(
            f"unwrap, {name} / cv2.remap with ready maps", theirs / len(images), ours / len(images), 1
        )


def faces(space: Workspace) -> Iterator[Figure]:
    camera, crowds = (
        foveate.calibrate(space.data / "catadioptric", board="8x6").model.camera,
        space.fresh() / "s",
    )
    foveate.import_dataset(space.data / "eyecrowd/stimuli", crowds)
    foveate.add_maps(crowds, "true_faces", space.data / "eyecrowd/labels.mat")
    foveate.run("wrap", crowds, camera=camera, into=(store := space.fresh() / "s"))
    detect = {"op": "detect_faces", "name": "by", "camera": camera, "width": 4000, "merge": [0, 3]}
    steps = [detect | {"method": ["spherical", "cylindrical", "polynomial"]}, {"op": "face_scores"}]
    found = foveate.sweep({"steps": steps}, space.fresh(), store=store, progress=False)
    for method, own in found.groupby("by_method"):
        (all_found, merged), (all_false, false) = (
            own[name].values.ravel() for name in ("overall_tpr", "all_false_positives")
        )
        detail = f"{all_false:.0f} false; at merge 3, {100 * merged:.1f} % and {false:.0f}"
        yield Figure(f"faces found in a simulated mirror, {method}", 100 * all_found, "%", detail)

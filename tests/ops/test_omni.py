"""Omnidirectional cameras, against OpenCV and against simulated lenses with known answers."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from skimage import data

import foveate
from foveate import FoveateError, SphereCamera, ops
from foveate.ops.omni.boards import board_points
from foveate.ops.omni.cameras import rays_at
from foveate.ops.omni.faces import DETECTION
from foveate.ops.omni.files import camera_json
from foveate.ops.omni.rectangles import SLOPES, board_squares, rectangle_cost, unwrapping_cost
from tests.support import save_images

MIRROR = SphereCamera(
    focal=(250, 255),
    center=(410, 395),
    xi=0.95,
    skew=0.5,
    distortion=(-0.05, 0.01, 0.002, -0.001, 0, 0, 0),
    size=(800, 800),
    field=(35, 105),
    polynomial=(1.3, -0.5, 0.2, 0),
)
K, D = np.array([[250, 0.5, 409.5], [0, 255, 394.5], [0, 0, 1]]), np.array([[-0.05, 0.01, 0.002, -0.001]])
LENSES = {
    "equidistant": lambda a: a,
    "equisolid": lambda a: 2 * np.sin(a / 2),
    "stereographic": lambda a: 1.3 * np.tan(a / 2),
}


def fisheye(rays, lens="equidistant"):
    across = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
    return 100 * LENSES[lens](np.arctan2(across, rays[..., 2:])) * rays[..., :2] / across + (230, 205)


def views(count=12, widest=1.45):
    rng, board = np.random.default_rng(0), board_points(8, 6)
    aims = zip(np.linspace(0.2, widest, count), rng.uniform(0, 7, count), strict=True)
    turns = [Rotation.from_euler("ZY", [b, a]) for a, b in aims]
    tilted = (
        Rotation.from_rotvec(rng.normal(0, 0.3, 3)).apply(board - board.mean(axis=0)) + np.array([0, 0, 10])
        for _ in turns
    )
    return np.array([board] * count), np.array(
        [turn.apply(each) for turn, each in zip(turns, tilted, strict=True)]
    )


def test_projection_equals_opencvs_and_is_undone_past_a_right_angle():
    rays = rays_at(np.radians(np.linspace(0, 115, 50)), np.linspace(0, 20, 50))
    expected = cv2.omnidir.projectPoints(rays[None], np.zeros(3), np.zeros(3), K, 0.95, D)[0][0] + 0.5
    np.testing.assert_allclose(MIRROR.project(3 * rays), expected, atol=1e-8)
    np.testing.assert_allclose(MIRROR.unproject(expected), rays, atol=1e-8)
    folding = replace(MIRROR, xi=2)
    assert np.isnan([*folding.project([0.1, 0, -1]), *folding.unproject([800, 800])]).all()


@pytest.mark.parametrize("lens", LENSES)
def test_fisheye_lenses_are_recovered(lens):
    points, rays = views()
    fitted = ops.calibrate_omni(points, fisheye(rays, lens), image_size=(440, 440))
    assert (fitted.views_used, fitted.rms < 0.02) == (list(range(12)), True)
    (radius,) = fitted.camera.radii(np.radians([100]))
    assert radius == pytest.approx(
        174.533 if lens == "equidistant" else 100 * LENSES[lens](np.radians(100)), abs=0.1
    )


def test_wrong_corners_and_a_scrambled_view_are_left_out():
    (points, rays), rng = views(), np.random.default_rng(1)
    pixels = MIRROR.project(rays) + rng.normal(0, 0.2, (12, 48, 2))
    pixels[3], pixels[5, 7] = rng.permutation(pixels[3]), pixels[5, 7] + 30
    fitted = ops.calibrate_omni(points, pixels, image_size=(800, 800))
    assert (np.sum(~fitted.counted), 3 in fitted.views_used) == (49, False)
    assert fitted.rms == pytest.approx(0.2 * 2**0.5, rel=0.12)
    slopes = fitted.camera.polynomial @ SLOPES
    assert (sum(fitted.camera.polynomial), slopes.min() > 0) == (pytest.approx(1), True)
    squares = board_squares(points, np.where(fitted.counted[..., None], pixels, np.nan))
    assert unwrapping_cost(fitted.camera, squares, "polynomial") < unwrapping_cost(
        fitted.camera, squares, "spherical", True
    )


def test_bad_corners_are_refused():
    points, rays = views()
    pixels = MIRROR.project(rays)
    for given, size, cause in (
        ((points[:2], pixels[:2]), (800, 800), "at least 3 views"),
        ((points, pixels[:, 1:]), (800, 800), r"\(views, points, 2\)"),
        ((points, pixels), (400, 800), "outside image_size"),
        ((rays**3, pixels), (800, 800), "flat board"),
        ((np.array([board_points(6, 8)] * 12), pixels), (800, 800), "board's size"),
    ):
        with pytest.raises(FoveateError, match=cause):
            ops.calibrate_omni(*given, image_size=size)


def test_the_cost_of_a_rectangle_and_a_parallelogram():
    x, y = np.array([[0, 3, 3, 0], [0, 3, 4, 1.0]]), np.array([[0, 0, 1, 1.0]] * 2)
    assert rectangle_cost(x[:1], y[:1]) == pytest.approx(0)
    # Its angles are 45 and 135 degrees, so f3 is -1/2 for it and 0 for the rectangle.
    assert rectangle_cost(x, y) == pytest.approx(0.5 * (1 / 8) / 3 + 0.5 * (1 / 16) / 3)


@pytest.mark.parametrize("method", ["spherical", "cylindrical", "polynomial", "perspective"])
@pytest.mark.parametrize("turned", [{}, dict(upside_down=True, azimuth=40), dict(mirrored=True)])
def test_pixels_and_points_agree_both_ways(method, turned):
    settings = dict(camera=MIRROR, method=method, fov=50, **turned)
    strip = ops.unwrap(
        np.float32(np.indices((800, 800, 1))[[1, 0, 2], ..., 0].transpose(1, 2, 0) + 0.5), **settings
    )
    y, x = np.random.default_rng(0).integers(np.reshape(strip.shape[:2], (2, 1)), size=(2, 50))
    seen = ops.wrap_points(x + 0.5, y + 0.5, **settings)
    np.testing.assert_allclose(strip[y, x, :2].T, seen, atol=0.05)
    np.testing.assert_allclose(
        ops.unwrap.move_points((800, 800), *seen, **settings), [x + 0.5, y + 0.5], atol=1e-3
    )


def test_rows_follow_their_surfaces():
    halfway = {
        "spherical": 70,
        "cylindrical": 90 + np.degrees(np.arctan(np.tan(np.radians([-55, 15])).mean())),
    }
    for method, angle in halfway.items():
        ray = MIRROR.unproject(
            np.ravel(ops.wrap_points([50], [10], camera=MIRROR, method=method, width=100, height=20))
        )
        np.testing.assert_allclose(ray, rays_at(np.radians(angle), 0), atol=1e-6)
    _, y = ops.unwrap.move_points(
        (800, 800),
        *MIRROR.project(rays_at(np.radians(70), 0)),
        camera=MIRROR,
        method="polynomial",
        height=100,
    )
    assert y == pytest.approx(100 * (1 - (0.65 - 0.125 + 0.025)))
    with pytest.raises(FoveateError, match="for images of 800x800, and this is 640x480"):
        ops.unwrap(np.zeros((480, 640)), camera=MIRROR)


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json"])
def test_camera_files(tmp_path, suffix):
    storage = cv2.FileStorage(str(file := tmp_path / f"a{suffix}"), cv2.FILE_STORAGE_WRITE)
    for name, value in (("camera_matrix", K), ("distortion_coefficients", D), ("xi", 0.95)):
        storage.write(name, value)
    storage.release()
    assert ops.load_camera(file) == replace(MIRROR, size=None, field=None, polynomial=None)
    file.write_text(file.read_text()[:90])
    with pytest.raises(FoveateError, match=file.name):
        ops.load_camera(file)
    file.write_bytes(camera_json(MIRROR))
    assert ops.load_camera(file) == MIRROR
    file.write_bytes(camera_json(MIRROR).replace(b'"format_version": 1', b'"format_version": 2'))
    with pytest.raises(FoveateError, match="newer Foveate"):
        ops.load_camera(file)


def test_ocamcalibs_own_inverse_agrees(real_data):
    camera = ops.load_camera(file := real_data / "data/ocamcalib/calib_results_catadioptric.txt")
    inverse = np.array(file.read_text().splitlines()[6].split()[1:], float)
    angles = np.radians([40, 90, 110])
    np.testing.assert_allclose(camera.radii(angles), np.polyval(inverse[::-1], angles - np.pi / 2), atol=0.1)
    assert camera.center == pytest.approx((515.823794, 382.794245))
    np.testing.assert_allclose(
        camera.unproject(camera.project(rays_at(angles, 1))), rays_at(angles, 1), atol=1e-6
    )


@pytest.mark.parametrize("azimuth", [0, 180])
def test_a_face_is_found_once_on_the_seam_too(azimuth):
    photo, placed = data.astronaut()[20:230, 105:345], dict(camera=MIRROR, azimuth=azimuth, fov=40, angle=80)
    (flat,) = ops.detect_faces(photo)
    (face,) = ops.detect_faces(ops.wrap(photo, **placed), camera=MIRROR, width=1500)
    middle = ops.wrap.move_points(photo.shape, *flat["outline"].mean(axis=0), **placed)
    np.testing.assert_allclose(face["box"][:2] + face["box"][2:] / 2, np.ravel(middle), atol=5)
    assert not len(ops.detect_faces(photo, merge=flat["windows"]))


def test_the_two_rules_and_the_curve():
    true, found = np.zeros((2, 50, 90), int), np.zeros(3, DETECTION)
    true[0, :20, :20], true[1, :20, 15:55] = 1, 2
    for at, (left, side, confidence) in enumerate([(0, 20, 3), (1, 19, 2), (30, 10, 1)]):
        found[at] = (
            confidence,
            5,
            0,
            np.repeat([[left, 0], [left + side, 0], [left + side, side], [left, side]], 4, axis=0),
        )
    paper, iou = (ops.face_scores(found, true, rule=rule) for rule in ("paper", "iou"))
    assert (paper["tpr"], paper["false_positives"], iou["tpr"], iou["false_positives"]) == (1, 1, 0.5, 2)
    assert paper.counts[[15, 25, 35], 1:3].tolist() == [[1, 1], [1, 0], [0, 0]]


def test_from_boxes_through_a_simulated_mirror_to_a_sweep(tmp_path, command):
    foveate.import_dataset(
        save_images(tmp_path / "in", {"a": data.astronaut()[:256]}), store := tmp_path / "s"
    )
    (tmp_path / "boxes.csv").write_text("Image;X;Y;W;H\na.png;170,5;60;110;120\na;250;100;50;50\n")
    (tmp_path / "camera.json").write_bytes(camera_json(MIRROR))
    assert command("add", store, "true_faces", tmp_path / "boxes.csv")[0] == 0
    assert (foveate.open(store)["true_faces_2"] == 2).sum() == 2500
    assert command("run", "wrap", store, "--camera", tmp_path, "--into", tmp_path / "m")[0] == 0
    steps = [
        {"op": "detect_faces", "camera": str(tmp_path), "merge": [3, 999]},
        {"op": "face_scores", "output": "own"},
    ]
    results = foveate.sweep({"steps": steps}, tmp_path / "out", store=tmp_path / "m", cluster="threads")
    assert results["own_overall_tpr"].values.tolist() == [0.5, 0]
    assert (
        command("study", "faces", tmp_path / "m", "--camera", tmp_path, "--out", tmp_path / "faces")[0] == 0
    )
    assert 500 < pd.read_csv(tmp_path / "faces/faces.csv")["left"][0] < 700


def test_real_photographs(real_data, tmp_path, refused):
    fitted = foveate.calibrate(folder := real_data / "data/catadioptric", board="6x8").model
    assert (len(fitted.views_used), fitted.rms < 0.37) == (10, True)
    for count, board, cause in (
        (2, "8x6", "in 2 of 2 images; 3 are needed"),
        (3, "7x6", "has 8x6 inner corners, not 7x6"),
    ):
        (few := tmp_path / board).mkdir()
        for path in sorted(folder.iterdir())[:count]:
            (few / path.name).symlink_to(path)
        assert cause in refused("calibrate", few, "--board", board, "--out", tmp_path / "out")

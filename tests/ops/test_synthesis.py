import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import foveate
from foveate import FoveateError, ops, pinhole
from foveate.chunks.cameras import between, center

SHAPE = (72, 96)
LENS = np.array([[120, 0, 47.5], [0, 120, 35.5], [0, 0, 1]])
EXEMPLAR = ["criminisi", "daribo", "jantet", "gautier"]


def photographed(rotation=(0, 0, 0), place=(0, 0, 0), zoom=1):
    """A ray-traced red card at z = 2 before a green wall at z = 6: the image, its depth and its camera."""
    turn, lens = Rotation.from_rotvec(rotation, degrees=True).as_matrix(), LENS @ np.diag([zoom, zoom, 1])
    y, x = np.indices(SHAPE)
    rays = np.stack([x, y, np.ones(SHAPE)], axis=2) @ np.linalg.inv(lens).T @ turn
    card, wall = ((z - place[2]) / rays[..., 2] for z in (2, 6))
    on_card = (np.abs((place + rays * card[..., None])[..., :2]) < 0.26).all(axis=2)
    depth = np.where(on_card, card, wall)
    u, v, z = np.moveaxis(place + rays * depth[..., None], 2, 0)
    shade = 30 * np.sin(25 * u / z) * np.cos(30 * v / z)
    image = np.where(on_card[..., None], (200, 50, 50), (50, 180, 90)) + shade[..., None]
    return np.rint(image).astype(np.uint8), depth, pinhole(lens, turn, -turn @ place)


def rectified(x):
    image, depth, _ = photographed(place=(x, 0, 0))
    return image, 120 * 0.4 / depth


@pytest.mark.parametrize("shift", [0.5, -0.5, 1])
def test_a_positive_shift_moves_the_camera_right(shift):
    warped, (truth, disparity) = ops.warp_view(*rectified(0), shift=shift, ghost=0), rectified(0.4 * shift)
    seen = warped["holes"] == 0
    np.testing.assert_allclose(warped["view"][seen], truth[seen], atol=1)
    np.testing.assert_allclose(warped["view_disparity"], disparity, rtol=1e-5)
    assert (~seen).sum() == abs(shift) * (8 * 72 + 16 * 32)


def test_sampling_is_between_pixels():
    wave = 100 + 50 * np.sin(np.arange(60) / 3)
    moved = ops.extrapolate_view(np.tile(wave, (4, 1)), np.full((4, 60), 0.6))
    np.testing.assert_allclose(moved[2, 2:-2], 100 + 50 * np.sin((np.arange(2, 58) + 0.3) / 3), atol=0.9)


@pytest.mark.parametrize("method", ["smooth", "gautier"])
@pytest.mark.parametrize("shift", [0.5, -0.5])
def test_holes_are_filled_from_the_background(method, shift):
    view, (truth, _) = ops.extrapolate_view(*rectified(0), shift=shift, method=method), rectified(0.4 * shift)
    assert np.mean((view[..., 0] > view[..., 1]) != (truth[..., 0] > truth[..., 1])) < 0.001


def test_a_blurred_outline_leaves_no_ghost():
    (image, disparity), (truth, _) = rectified(0), rectified(0.2)
    image, truth = (ndimage.gaussian_filter(each, 0.8, axes=(0, 1)) for each in (image, truth))
    errors = [
        np.abs(ops.extrapolate_view(image, disparity, ghost=ghost)[:, :85, 0] - truth[:, :85, 0].astype(int))
        for ghost in (0, 2)
    ]
    assert np.sum(errors[1] > 25) < np.sum(errors[0] > 25) / 3


def test_cracks_close_and_true_gaps_stay():
    image, slope = np.zeros((5, 80), np.uint8), np.tile(np.linspace(40, 0, 80), (5, 1))
    assert not ops.warp_view(image, slope)["holes"][:, :78].any()
    fingers = np.full((5, 80), 4.0)
    fingers[:, 30:40] = fingers[:, 41:50] = 20
    assert ops.warp_view(image, fingers, ghost=0)["holes"][2, 29:32].tolist() == [0, 1, 0]


def test_interpolation_blends_by_distance_or_not_at_all():
    (left, near), (right, far) = rectified(0), rectified(0.4)
    assert ops.psnr(rectified(0.1)[0], ops.interpolate_view(left, near, right, far, position=0.25)) > 36
    np.testing.assert_array_equal(ops.interpolate_view(left, near, right, far, position=1), right)
    dark, light = np.full(SHAPE, 100, np.uint16), np.full(SHAPE, 200, np.uint16)
    for blend, expected in ((True, 125), (False, 100)):
        view = ops.interpolate_view(dark, near, light, far, position=0.25, blend=blend)
        assert (view[5, 40], view[5, -1], view.dtype) == (expected, 200, np.uint16)


@pytest.mark.parametrize(
    "move",
    [
        {"rotation": (2, 5, 8), "place": (0.2, -0.1, 0)},
        {"rotation": (0, -6, 0)},
        {"place": (0, 0, 0.9)},
        {"zoom": 3},
        {"place": (0, 0.2, -1)},
    ],
    ids=["free", "turned", "forward", "zoomed", "back"],
)
def test_any_camera_sees_what_a_ray_tracer_does(move):
    truth, depth, target = photographed(**move)
    warped = ops.warp_to_camera(*photographed(), target, ghost=0)
    edges = ndimage.maximum_filter(depth, 11) - ndimage.minimum_filter(depth, 11) > 1
    sure = ndimage.binary_erosion(warped["holes"] == 0) & ~edges
    assert sure.mean() > 0.4
    assert ops.psnr(truth, warped["view"], sure) > 45
    np.testing.assert_allclose(warped["view_depth"][sure], depth[sure], rtol=0.005)


def test_a_camera_between_two():
    left, middle, right = (
        photographed((0, 6 * at, 0), (0.3 * at, 0, 0.1 * at), 1 + at / 10) for at in (0, 0.5, 1)
    )
    np.testing.assert_allclose(between(left[2], 3 * right[2], 0.5), middle[2], atol=1e-9)
    np.testing.assert_allclose(center(right[2]), (0.3, 0, 0.1), atol=1e-9)
    assert ops.psnr(middle[0], ops.interpolate_to_camera(*left, *right)) > 31


def test_clear_errors():
    image, depth, camera = photographed()
    away = photographed(rotation=(0, 180, 0))[2]
    for call, cause in (
        (lambda: ops.extrapolate_view(image, depth[1:]), "differ in size"),
        (lambda: ops.extrapolate_view(image, depth * np.nan), "unknown everywhere"),
        (lambda: ops.extrapolate_to_camera(image, depth * np.nan, camera, camera), "unknown everywhere"),
        (
            lambda: ops.extrapolate_to_camera(image, depth, camera * [[0], [1], [1]], camera),
            "camera is singular",
        ),
        (lambda: ops.extrapolate_to_camera(image, -depth, camera, camera), "must be positive"),
        (lambda: ops.extrapolate_to_camera(image, depth, camera, away), "nothing of the scene"),
        (lambda: ops.interpolate_view(image, depth, image[..., 0], depth), "same type and channels"),
        (lambda: ops.inpaint(image, depth), "covers everything"),
        (lambda: ops.inpaint(image, depth < 3, method="daribo"), "needs a disparity"),
        (lambda: ops.inpaint(image, np.indices(SHAPE)[0] % 2), "nothing to copy from"),
    ):
        with pytest.raises(FoveateError, match=cause):
            call()


@pytest.mark.parametrize("method", EXEMPLAR)
def test_exemplars_restore_a_periodic_texture_exactly(method):
    tile = np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8)
    image, mask = np.tile(tile, (12, 14, 1)), np.zeros((84, 126))
    mask[20:45, 30:50] = mask[70:, 90:] = 1
    damaged = np.where(mask[..., None], 0, image)
    np.testing.assert_array_equal(ops.inpaint(damaged, mask, 0 * mask, method=method, window=24), image)


@pytest.mark.parametrize("method", ["smooth", "criminisi", "gautier"])
def test_an_edge_runs_on_through_the_hole(method):
    y, x = np.indices((80, 80))
    image, mask = np.where(y > x, 0.9, 0.1), np.hypot(y - 40, x - 40) < 12
    filled = ops.inpaint(image * ~mask, mask, method=method)
    assert np.abs(filled - image)[mask].mean() < (0.15 if method == "smooth" else 0.02)


def test_depth_keeps_the_foreground_out_of_a_hole():
    warped, (truth, _) = ops.warp_view(*rectified(0), shift=1, ghost=0), rectified(0.4)
    inputs = warped["view"], warped["holes"], warped["view_disparity"]
    wrong = {
        method: np.sum(np.abs(ops.inpaint(*inputs, method=method)[..., 0] - truth[..., 0].astype(int)) > 75)
        for method in EXEMPLAR
    }
    assert wrong["gautier"] == wrong["jantet"] == 0 < wrong["criminisi"]


@given(st.integers(0, 2**32 - 1), st.sampled_from(["smooth", *EXEMPLAR]))
def test_any_scene_gives_colours_within_the_sources_range_or_a_refusal(seed, method):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    image = np.full((*shape, 3), (10, 120, 250), np.uint8)
    disparity = np.where(
        rng.random(shape) < rng.random() / 2, np.nan, rng.normal(3, rng.choice([0.3, 9]), shape)
    )
    mask = ndimage.uniform_filter(rng.random(shape), 5) > 0.52
    for call in (
        lambda: ops.extrapolate_view(image, disparity, shift=rng.normal(), method=method),
        lambda: ops.inpaint(
            image * ~mask[..., None], mask, disparity, method=method, window=int(rng.integers(1, 9))
        ),
    ):
        try:
            result = call()
        except FoveateError:
            continue
        np.testing.assert_array_equal(result, image)


def test_the_figures_on_middlebury_and_breakdancers(real_data, tmp_path):
    foveate.import_dataset(
        real_data / "data/middlebury-multiview", store := tmp_path / "m", format="middlebury"
    )
    for view, floor in (
        ("extrapolate_view", 31),
        ("interpolate_view", 37.5),
        ("interpolate_to_camera", 37.5),
    ):
        assert foveate.score("psnr", store, image=view)["psnr"].mean() > floor
    foveate.import_dataset(real_data / "data/breakdancers", tmp_path / "b", format="msr")
    frame = (
        foveate.apply(foveate.open(tmp_path / "b", items="f000"), ops.warp_to_camera).isel(item=0).compute()
    )
    assert ops.psnr(frame["view1"], frame["view"], frame["holes"] == 0, grey=True) > 29.5
    foveate.import_dataset(real_data / "data/middlebury-2014", store := tmp_path / "p", format="middlebury")
    assert foveate.score("psnr", store, image="extrapolate_to_camera", reference="view1")["psnr"].item() > 25

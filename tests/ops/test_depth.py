"""The simulated lens against a plain layered renderer, and depth scores against known answers."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats
from skimage import data

from foveate import FoveateError, ops
from foveate.ops.depth.lens import point_spread

IMAGE = data.coffee()[100:220, 150:310]


def test_the_diameter_follows_the_thin_lens():
    f, depth = 0.05, np.array([[0.8, 3, 50, np.nan, 0]])
    sensor = 1 / (1 / f - 1 / 3)
    expected = f / 2 * sensor * np.abs(1 / f - 1 / depth[0, :3] - 1 / sensor) / 4e-6
    found = ops.blur_diameter(depth, focal_length=f, f_number=2, pixel_size=4e-6, focus=3)
    np.testing.assert_allclose(found[0], [*expected, np.nan, np.nan], atol=1e-4)
    assert ops.blur_diameter(1.0) == pytest.approx(7.229, abs=1e-3)


@pytest.mark.parametrize("shape", ["disc", "gaussian"])
def test_a_point_spreads_with_a_discs_variance(shape):
    spread = point_spread(12.0, shape)
    offsets = np.arange(len(spread)) - len(spread) // 2
    assert (spread.sum(), spread.sum(axis=0) @ offsets**2) == pytest.approx((1, 9), rel=0.015)


def test_it_agrees_with_plain_layers_from_far_to_near():
    y, x = np.mgrid[:120, :160]
    depth = np.round(np.where(np.hypot(y - 60, x - 50) < 30, 0.9, 1.2 + x / 30) * 25.5) / 25.5
    total = np.zeros((120, 160, 4))
    for level in np.unique(depth)[::-1]:
        spread, own = point_spread(float(ops.blur_diameter(level)), "disc"), (depth == level)[..., None]
        layer = cv2.filter2D(
            np.dstack([IMAGE * own, own]).astype(float), -1, spread, borderType=cv2.BORDER_REFLECT
        )
        total = total * (1 - layer[..., 3:]) + layer
    assert ops.psnr(np.rint(total[..., :3] / total[..., 3:]).astype(np.uint8), ops.defocus(IMAGE, depth)) > 42


@pytest.mark.parametrize("shape", ["disc", "gaussian"])
def test_a_uniform_image_stays_so_and_the_plane_in_focus_sharp(shape):
    depth = np.random.default_rng(0).choice([0.5, 1, 2, 9, np.nan], (120, 160))
    np.testing.assert_allclose(ops.defocus(np.full((120, 160), 0.7), depth, psf=shape), 0.7, rtol=1e-5)
    depth = np.where(np.arange(160) < 80, 2.0, 9) + np.zeros((120, 1))
    blurred = ops.defocus(IMAGE, depth, psf=shape)
    np.testing.assert_array_equal(blurred[:, :80], IMAGE[:, :80])
    assert np.abs(blurred[:, 80:].astype(int) - IMAGE[:, 80:]).mean() > 1


def test_near_things_spread_over_far_ones_and_never_the_other_way():
    image = np.tile(np.repeat([1.0, 0], 20), (30, 1))
    assert not ops.defocus(image, np.where(image, 2.0, 9))[:, 20:].any()
    assert 0.3 < ops.defocus(image, np.where(image, 1.0, 2))[15, 20] < 0.5


@pytest.mark.parametrize(
    ("depth", "lens", "cause"),
    [
        (1, dict(focus=0.01), "beyond the focal length"),
        (-1, {}, "negative at x=0"),
        (1800, {}, "millimetres"),
        (np.nan, {}, "no depth is known"),
        (0.02, {}, "past the limit"),
        (1, dict(focal_length=15), "focal_length"),
    ],
)
def test_bad_lenses_and_depths(depth, lens, cause):
    with pytest.raises(FoveateError, match=cause):
        ops.defocus(IMAGE, np.full((120, 160), depth), **lens)


@pytest.mark.parametrize(("method", "slack"), [(ops.zhuo_sim, 0.25), (ops.trouve, 0.1)])
@pytest.mark.parametrize(("depth", "side"), [(1.0, "front"), (1.3, "front"), (5.0, "behind")])
def test_classical_estimators_give_metres(method, slack, depth, side):
    rng = np.random.default_rng(0)
    patches = (ndimage.gaussian_filter(rng.random((480, 640)), 40) * 900 % 3).astype(int)
    scene = (
        cv2.resize(np.float32([40, 120, 220])[patches], (160, 120), interpolation=cv2.INTER_AREA)
        if method is ops.zhuo_sim
        else data.gravel()[:120, :160]
    )
    found = method(ops.defocus(scene.astype(np.uint8), np.full((120, 160), depth)), side=side)
    assert np.median(ops.blur_diameter(found)) == pytest.approx(ops.blur_diameter(depth), rel=slack)
    assert (np.median(found) < 2) == (side == "front")


@pytest.mark.parametrize("shape", ["disc", "gaussian"])
@pytest.mark.parametrize("depth", [0.8, 1.0, 1.3])
def test_zhuo_sim_reads_a_lone_edge_closely(shape, depth):
    spot = np.uint8(50 + 150 * (45.5 - np.hypot(*np.indices((140, 140)) - 70)).clip(0, 1))
    found = ops.zhuo_sim(ops.defocus(spot, np.full(spot.shape, depth), psf=shape), side="front", psf=shape)
    assert np.median(found) == pytest.approx(depth, rel=0.03)


def test_scores_by_hand():
    scores = ops.depth_scores([[1, 3, 2, 7, 7]], [[1, 2, 4, 0, np.nan]])
    logs = np.log([1, 1.5, 0.5])
    expected = {
        "rel": 1 / 3,
        "log10": np.log10(3) / 3,
        "rmse": (5 / 3) ** 0.5,
        "rmse_log": np.mean(logs**2) ** 0.5,
    }
    assert scores == pytest.approx(
        expected | {"silog": 100 * logs.std(), "delta1": 1 / 3, "delta2": 2 / 3, "delta3": 2 / 3}
    )
    for align in ("median", "scale"):
        assert ops.depth_scores([1000, 3000], [2, 6], align=align)["rmse"] == pytest.approx(0)
    with pytest.raises(FoveateError, match="millimetres"):
        ops.depth_scores([1000, 3000], [2, 6])


@pytest.mark.parametrize(
    ("protocol", "shape", "crop", "most"),
    [("nyuv2", (480, 640), np.s_[45:471, 41:601], 10), ("kitti", (375, 1242), np.s_[153:371, 44:1197], 80)],
)
def test_protocols_crop_and_clip(protocol, shape, crop, most):
    truth, depth = np.full(shape, most / 2), np.full(shape, most / 2)
    depth[crop], truth[200, 200] = 200, most
    scores = ops.depth_scores(depth, truth, protocol=protocol)
    assert (scores["rel"], scores.counts[:, 0].sum()) == (1, depth[crop].size - 1)


def test_uncertainty_that_ranks_well_badly_and_not_at_all():
    errors, truth = np.arange(100.0)[None] / 100, np.ones((1, 100))
    good, bad, flat = (
        ops.uncertainty_scores(truth + errors, each, truth) for each in (errors, 1 - errors, truth)
    )
    assert [each["spearman"] for each in (good, bad, flat)] == pytest.approx([1, -1, 0])
    noisy = np.random.default_rng(0).integers(9, size=errors.shape) + np.round(9 * errors)
    expected = stats.spearmanr(noisy[0], errors[0]).statistic
    assert ops.uncertainty_scores(truth + errors, noisy, truth)["spearman"] == pytest.approx(expected)
    assert [each["ause"] for each in (good, bad, flat)] == pytest.approx(
        [0, 0.475 / 0.495, 0.2375 / 0.495], abs=0.005
    )

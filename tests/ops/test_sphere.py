"""Projections against functions of direction, and scores on the sphere against their definitions."""

import numpy as np
import pytest
from scipy import ndimage

import foveate
from foveate import FoveateError, ops
from foveate.ops.filters.sampling import sample_at

# Ahead, right and down of the front, right, back, left, up and down face, with x right, y down and z ahead.
X, Y, Z = np.eye(3)
AXES = [(Z, X, Y), (X, -Z, Y), (-Z, -X, Y), (-X, Z, Y), (-Y, X, Z), (Y, X, -Z)]


def sphere(height):
    """A panorama whose colour is its direction."""
    south, east = (np.mgrid[:height, : 2 * height] + 0.5) * np.pi / height - np.reshape(
        [np.pi / 2, np.pi], (2, 1, 1)
    )
    return np.dstack([np.cos(south) * np.sin(east), np.sin(south), np.cos(south) * np.cos(east)])


def plane(size, ahead, right, down, reach=1):
    v, u = reach * ((np.mgrid[:size, :size, :1] + 0.5)[:2] * 2 / size - 1)
    return (rays := ahead + u * right + v * down) / np.linalg.norm(rays, axis=2, keepdims=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_sampler_equals_scipy_and_keeps_a_quadratic(dtype, channels):
    rng = np.random.default_rng(0)
    picture, (y, x) = (
        rng.integers(0, 256, (20, 30, channels)).astype(dtype),
        np.float32(rng.random((2, 700)) * [[21], [31]] - 1),
    )
    slack = 0.501 if dtype != np.float32 else 1e-3
    for order, name in enumerate(("nearest", "linear")):
        expected = [
            ndimage.map_coordinates(each, (y, x), float, order, "nearest")
            for each in np.moveaxis(picture, 2, 0)
        ]
        np.testing.assert_allclose(sample_at(picture, x, y, name).T, expected, atol=slack)
    down, across = np.mgrid[:12, :12]
    y, x = np.float32(1 + 9 * rng.random((2, 700)))
    bowl = np.dstack([down * down + down * across] * channels).astype(dtype)
    np.testing.assert_allclose(sample_at(bowl, x, y, "cubic")[:, -1], y * y + y * x, atol=slack)


@pytest.mark.parametrize(("interpolation", "slack"), [("nearest", 0.04), ("linear", 1e-3), ("cubic", 5e-4)])
@pytest.mark.parametrize("size", [33, 64])
def test_faces_show_their_directions_and_come_back_over_every_edge(interpolation, slack, size):
    faces = np.array([plane(size, *axes) for axes in AXES])
    np.testing.assert_allclose(
        ops.to_cubemap(sphere(64), size=size, interpolation=interpolation), faces, atol=slack
    )
    np.testing.assert_allclose(
        ops.from_cubemap(faces, height=200, interpolation=interpolation), sphere(200), atol=2 * slack
    )


def test_the_angles_turn_right_then_up_then_clockwise():
    view = ops.viewport(sphere(200), yaw=90, pitch=90, roll=90, fov=60, size=51)
    np.testing.assert_allclose(view, plane(51, -Y, X, Z, np.tan(np.pi / 6)), atol=1e-3)
    turned = ops.rotate_panorama(sphere(64), yaw=90, pitch=90, roll=90)
    np.testing.assert_allclose(turned, sphere(64) @ [X, Z, -Y], atol=1e-3)
    angles = dict(yaw=20, pitch=-50, roll=7)
    np.testing.assert_allclose(
        ops.from_cubemap(ops.to_cubemap(sphere(64), size=64, **angles), height=64, **angles),
        sphere(64),
        atol=2e-3,
    )


@pytest.mark.parametrize(
    ("operator", "settings"),
    [
        (ops.viewport, dict(size=90, height=60)),
        (ops.rotate_panorama, {}),
        (ops.to_cubemap, dict(size=64, layout="cross")),
    ],
)
def test_points_move_with_the_pixels(operator, settings):
    settings = settings | dict(yaw=170, pitch=40, roll=10)
    y, x = np.random.default_rng(0).integers([[100], [200]], size=(2, 300))
    moved_x, moved_y = operator.move_points((100, 200), x + 0.5, y + 0.5, **settings)
    shown = np.isfinite(moved_x)
    found = operator(sphere(100), **settings)[moved_y[shown].astype(int), moved_x[shown].astype(int)]
    np.testing.assert_allclose(found, sphere(100)[y, x][shown], atol=0.03)
    assert shown.all() or (operator is ops.viewport and 10 < shown.sum() < 100)
    if operator is ops.to_cubemap:
        del settings["size"]
        back = ops.from_cubemap.move_points((192, 256), moved_x, moved_y, height=100, **settings)
        np.testing.assert_allclose(back, [x + 0.5, y + 0.5], atol=1e-5)


@pytest.mark.parametrize("layout", ["row", "cross", "c6x1", "c3x2"])
def test_layouts(layout):
    picture, faces = ops.to_cubemap(sphere(32), size=16, layout=layout), ops.to_cubemap(sphere(32), size=16)
    np.testing.assert_array_equal(picture[:16, :16], {"row": faces[0], "cross": 0}.get(layout, faces[1]))
    np.testing.assert_array_equal(
        ops.from_cubemap(picture, height=32, layout=layout), ops.from_cubemap(faces, height=32)
    )


@pytest.mark.parametrize("size", [40, 100])
def test_shrinking_does_not_alias(size):
    chequer = (np.indices((512, 1024)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert (
        ops.viewport(chequer, size=size, yaw=3).std() < 0.35 * ops.viewport(chequer, size=1024, yaw=3).std()
    )
    assert ops.from_cubemap(np.stack([chequer[:, :512]] * 6), height=size).std() < 10


def test_types_and_labels_survive():
    labels = np.random.default_rng(0).integers(0, 5, (16, 32)) * (2**40 + 1)
    assert set(ops.from_cubemap(ops.to_cubemap(labels, size=5), height=20).ravel()) <= set(labels.ravel())
    for white in (np.uint8(255), np.uint16(65535), np.int16(-9)):
        for size in (1, 3, 20):
            faces = ops.to_cubemap(np.full((16, 32, 3), white), size=size, interpolation="cubic")
            back = ops.from_cubemap(faces, height=16, interpolation="cubic")
            assert (faces.shape, back.dtype, set(back.ravel())) == ((6, size, size, 3), white.dtype, {white})


def test_wrong_shapes_are_refused():
    for operator in (ops.to_cubemap, ops.viewport, ops.rotate_panorama, ops.panorama_saliency):
        with pytest.raises(FoveateError, match="twice as wide as it is high, and this is 30x20"):
            operator(np.zeros((20, 30)))
    for shape, cause in (
        ((6, 8, 9, 3), "square, not 9x8"),
        ((20, 31), "six square faces"),
        ((8, 48), "order"),
    ):
        with pytest.raises(FoveateError, match=cause):
            ops.from_cubemap(np.zeros(shape))


def test_density_follows_great_circles_over_the_seam_and_the_pole():
    rays = sphere(90)
    angles = np.degrees(np.arccos((rays @ rays[[2, 40], [7, 179]].T).clip(-1, 1)))
    expected = (np.exp(-0.5 * (angles / 6.1) ** 2) * (angles <= 24.4)).sum(axis=2)
    density = ops.sphere_density((90, 180), [7.5, 179.5], [2.5, 40.5], sigma=6.1)
    np.testing.assert_allclose(density, expected / expected.sum(), atol=1e-7)


def test_scores_equal_their_weighted_definitions():
    (saliency, density), (y, x) = np.random.default_rng(0).random((2, 4, 8)), ([0, 1, 1], [3, 5, 2])
    weights = np.repeat([0.38268343, 0.92387953, 0.92387953, 0.38268343], 8)
    s, d, at = saliency.ravel(), density.ravel(), saliency[y, x]
    p, g, covariance = (
        s * weights / (s @ weights),
        d * weights / (d @ weights),
        np.cov(s, d, aweights=weights, bias=True),
    )
    rest = ~np.isin(s, at)
    false = [0, *(np.average(s[rest] >= level, weights=weights[rest]) for level in np.sort(at)[::-1]), 1]
    expected = {
        "cc": covariance[0, 1] / np.sqrt(covariance.diagonal().prod()),
        "kl": g @ np.log(g / p),
        "sim": np.minimum(p, g).sum(),
        "nss": (at.mean() - np.average(s, weights=weights)) / covariance[0, 0] ** 0.5,
        "auc": np.mean([np.average((s < each) + 0.5 * (s == each), weights=weights) for each in at]),
        "auc_judd": np.trapezoid([0, 1 / 3, 2 / 3, 1, 1], false),
        "ig": np.log2(at / np.average(s, weights=weights)).mean(),
    }
    assert ops.sphere_scores(saliency, x, y, density) == pytest.approx(expected, abs=1e-5)
    toolbox, sines = (
        ops.sphere_scores(saliency, x, y, density, protocol="salient360"),
        np.sin(np.linspace(0, np.pi, 4))[:, None],
    )
    assert toolbox["cc"] == pytest.approx(ops.cc(saliency * sines, density * sines))
    assert toolbox["nss"] == ops.nss(saliency, x, y)
    flat = ops.sphere_scores(np.ones((4, 8)), x, y, density)
    assert [flat[name] for name in ("cc", "nss", "auc", "ig")] == pytest.approx([0, 0, 0.5, 0])


def test_a_model_is_lifted_in_place_and_sees_486_faces():
    rays, seen = sphere(128), []
    spot = np.exp(30 * (rays @ rays[40, 255] - 1))

    def brightness(image):
        seen.append(image.shape)
        return image

    for weight in (0, 1):
        lifted = ops.panorama_saliency(spot, model=brightness, weight=weight, step=10, equator=0, sigma=0)
        assert ops.cc(lifted, spot) > 0.998
    assert (seen.count((128, 128)), seen.count((128, 256))) == (486, 4)
    with pytest.raises(FoveateError, match="gives saliency"):
        ops.panorama_saliency(spot, model="blur")


def test_the_lifted_network_beats_the_prior(real_data, tmp_path):
    pytest.importorskip("timm")
    foveate.import_dataset(real_data / "data/salient360", store := tmp_path / "s", format="salient360")
    foveate.run("panorama_saliency", store, model="deep_saliency", step=90)
    lifted, prior = (
        foveate.score("sphere", store, input=name).mean() for name in ("saliency", "equator_bias")
    )
    assert lifted["cc"] > prior["cc"]

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from foveate import FoveateError, ops

ODD_ONE = (224, 352)


def search_display(draw):
    """A grid of like objects with one odd one, off centre."""
    image = np.full((512, 512, 3), 40, np.uint8)
    for y in range(32, 512, 64):
        for x in range(32, 512, 64):
            draw(image, x, y, (y, x) == ODD_ONE)
    return image


def by_colour(image, x, y, odd):
    cv2.circle(image, (x, y), 14, (220, 30, 30) if odd else (30, 220, 30), -1)


def by_blue(image, x, y, odd):
    cv2.circle(image, (x, y), 14, (30, 30, 240) if odd else (135, 135, 30), -1)


def by_intensity(image, x, y, odd):
    cv2.circle(image, (x, y), 14, (250,) * 3 if odd else (90,) * 3, -1)


def by_orientation(image, x, y, odd):
    dx, dy = (18, 0) if odd else (0, 18)
    cv2.line(image, (x - dx, y - dy), (x + dx, y + dy), (255,) * 3, 7)


def by_slant(image, x, y, odd):
    dy = 13 if odd else -13
    cv2.line(image, (x - 13, y - dy), (x + 13, y + dy), (255,) * 3, 7)


def peak(saliency):
    return np.array(np.unravel_index(saliency.argmax(), saliency.shape))


@pytest.mark.parametrize("draw", [by_colour, by_blue, by_intensity, by_orientation, by_slant])
def test_the_odd_one_pops_out(draw):
    assert np.abs(peak(ops.itti(search_display(draw))) - ODD_ONE).max() < 20


@pytest.mark.parametrize("draw", [by_colour, by_blue, by_intensity, by_orientation, by_slant])
def test_the_odd_one_carries_most_information(draw):
    at_objects = ops.aim(search_display(draw))[32::64, 32::64]
    assert (32 + 64 * peak(at_objects)).tolist() == list(ODD_ONE)
    assert at_objects.max() > 1.1 * np.median(at_objects)


@pytest.mark.parametrize("colour", [(200, 200, 200), (150, 110, 120), (120, 120, 220)])
@pytest.mark.parametrize("model", [ops.aim, ops.le_meur])
def test_a_lone_spot_is_found_where_it_is(model, colour):
    image = cv2.circle(np.full((451, 640, 3), 120, np.uint8), (430, 170), 8, colour, -1)
    saliency = model(image)
    assert ndimage.center_of_mass(saliency > saliency.max() / 2) == pytest.approx((170, 430), abs=3)


@pytest.mark.parametrize("model", [ops.aim, ops.le_meur])
def test_the_other_models_take_any_image(model):
    image, rng = data.chelsea(), np.random.default_rng(0)
    expected = model(image)
    np.testing.assert_allclose(model(image.astype(np.uint16) * 256), expected, atol=0.01 * expected.max())
    assert expected.min() >= 0
    for value in (0, (200, 30, 90)):
        assert not model(np.full((90, 130, 3), value, np.uint8)).any()
    for shape in ((1, 1), (1, 70, 3), (70, 1), (3, 5, 3), (40, 900)):
        assert model(rng.random(shape)).shape == shape[:2]


def test_le_meur_does_not_see_detail_finer_than_the_eye_can():
    image = np.full((512, 512), 128, np.uint8)
    image[200:312, 200:312] = np.where(np.arange(112) % 4 < 2, 138, 118)
    near, far = (ops.le_meur(image, pixels_per_degree=ppd).max() for ppd in (24, 200))
    assert far < near / 5


def test_without_colour_a_colour_singleton_is_not_seen():
    assert np.abs(peak(ops.itti(search_display(by_colour), color=False)) - ODD_ONE).max() > 32


@pytest.mark.parametrize("value", [0, 200, (200, 30, 90)])
def test_a_uniform_image_has_no_saliency(value):
    assert not ops.itti(np.full((90, 130, 3), value, np.uint8)).any()


def test_bit_depth_and_alpha_do_not_matter():
    image = data.chelsea()
    with_alpha = np.dstack([image, image[..., 0]])
    for same in (image.astype(np.uint16) * 256, image / 256, with_alpha):
        np.testing.assert_allclose(ops.itti(same), ops.itti(image), atol=1e-4)


def test_grey_equals_grey_rgb_without_the_colour_channel():
    grey = data.camera()
    np.testing.assert_allclose(ops.itti(grey), ops.itti(np.dstack([grey] * 3), color=False), atol=1e-3)


def test_mirroring_the_image_mirrors_the_map():
    image = data.chelsea()  # 451 wide, so levels are both odd and even
    np.testing.assert_allclose(ops.itti(image[:, ::-1])[:, ::-1], ops.itti(image), atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70, 3), (70, 1), (3, 5, 3)])
def test_tiny_images_work(shape):
    assert ops.itti(np.random.default_rng(0).random(shape)).shape == shape[:2]


def test_negative_light_is_refused():
    with pytest.raises(FoveateError, match="negative"):
        ops.itti(-np.ones((8, 8)))


def test_attention_visits_peaks_in_order():
    saliency = np.zeros((60, 90))
    saliency[[10, 12, 50, 30], [10, 12, 80, 45]] = 9, 8, 7, 6
    attended = ops.winner_take_all(saliency, shifts=3)
    assert attended[[10, 12, 50, 30, 0], [10, 12, 80, 45, 89]].tolist() == [1, 1, 2, 3, 0]


def test_center_bias_has_the_asked_width():
    prior = ops.center_bias(np.zeros((101, 201, 3)), width=0.1)
    assert prior[50, 100] == 1
    assert prior[50, 120] == pytest.approx(np.exp(-0.5 * (20 / 20.1) ** 2))

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from foveate import ops
from foveate.ops.filters.pyramid import halve
from foveate.ops.filters.smoother import smoothed_within_edges
from tests import references

SIGMAS = st.sampled_from([0, 0.1, 0.4, 1, 2.3, 9, 60])


@given(height=st.integers(1, 40), width=st.integers(1, 300), sigma=SIGMAS, colour=st.booleans())
def test_blur_equals_scipy(height, width, sigma, colour):
    picture = np.random.default_rng(0).random((height, width, 3) if colour else (height, width))
    expected = ndimage.gaussian_filter(picture, sigma, axes=(0, 1))
    np.testing.assert_allclose(ops.blur(picture, sigma=sigma), expected, atol=3e-6)


@pytest.mark.parametrize("shape", [(1100, 530), (513, 3, 3), (1025, 1)])
def test_blur_has_no_seams_between_bands(shape):
    picture = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = ndimage.gaussian_filter(picture.astype(float), 7, axes=(0, 1))
    np.testing.assert_allclose(ops.blur(picture, sigma=7), expected, rtol=3e-6)


@given(sigma=SIGMAS)
def test_blur_keeps_a_flat_map_exactly_flat(sigma):
    assert np.ptp(ops.blur(np.full((37, 301), 0.37), sigma=sigma)) == 0


@given(height=st.integers(1, 60), width=st.integers(1, 60), sigma=SIGMAS, count=st.sampled_from([1, 5, 900]))
def test_density_equals_blurred_counts(height, width, sigma, count):
    rng = np.random.default_rng(0)
    x, y = rng.random(count) * width, rng.random(count) * height
    found = ops.fixation_density((height, width), x, y, sigma=sigma)
    np.testing.assert_allclose(found, references.density((height, width), x, y, sigma), rtol=2e-5, atol=1e-12)


@pytest.mark.parametrize("shape", [(8, 12), (7, 9), (1, 1), (2, 5)])
def test_halving_is_a_centred_binomial_filter(shape):
    plane = expected = np.random.default_rng(0).random(shape, np.float32)
    for axis, side in enumerate(shape):
        taps = [1, 4, 6, 4, 1] if side % 2 else [0, 1, 5, 10, 10, 5, 1]
        expected = ndimage.correlate1d(expected, np.divide(taps, sum(taps)), axis).take(
            range(0, side, 2), axis
        )
    np.testing.assert_allclose(halve(plane), expected, atol=1e-6)


def test_the_smoother_agrees_with_opencvs():
    guide = data.coffee()[100:190, 200:330]
    plane = np.random.default_rng(0).random(guide.shape[:2], np.float32)
    # Its passes go across first, and ours down.
    expected = cv2.ximgproc.fastGlobalSmootherFilter(cv2.transpose(guide), cv2.transpose(plane), 500, 8).T
    np.testing.assert_allclose(smoothed_within_edges([plane], guide, 500, 8)[0], expected, atol=1e-3)

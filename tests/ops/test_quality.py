import cv2
import numpy as np
import pytest
from scipy import ndimage, signal
from skimage import data, metrics

from foveate import FoveateError, ops
from foveate.ops.quality.visibility import band_deviations

GAUSSIAN = {"gaussian_weights": True, "use_sample_covariance": False}


def noisy(image, sigma=12, seed=0):
    blurred = ndimage.gaussian_filter(image.astype(float), 1, axes=(0, 1))
    return (blurred + np.random.default_rng(seed).normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(params=["grey", "colour", "16 bits", "float"])
def pair(request):
    a = data.camera()[100:243, :201] if request.param == "grey" else data.astronaut()[:150, 100:277]
    scale = {"16 bits": np.uint16(257), "float": 1 / 255}.get(request.param, np.uint8(1))
    return a * scale, noisy(a) * scale, 255 * float(scale)


def test_psnr_and_ssim_equal_scikit_images(pair):
    a, b, peak = pair
    mask = np.random.default_rng(1).random(a.shape[:2]) < 0.2
    axis = {"channel_axis": 2} if a.ndim == 3 else {}
    mean, local = metrics.structural_similarity(a, b, data_range=peak, full=True, **GAUSSIAN, **axis)
    assert ops.ssim(a, b) == pytest.approx(mean, abs=1e-5)
    assert ops.ssim(a, b, mask) == pytest.approx(local[5:-5, 5:-5][mask[5:-5, 5:-5]].mean(), abs=1e-5)
    assert ops.psnr(a, b) == pytest.approx(metrics.peak_signal_noise_ratio(a, b, data_range=peak), abs=1e-4)
    expected = metrics.peak_signal_noise_ratio(a[mask], b[mask], data_range=peak)
    assert ops.psnr(a, b, mask) == pytest.approx(expected, abs=1e-4)


def test_ssim_is_exact_on_bright_flat_images():
    a = np.full((40, 40), 254, np.uint8)
    b = a - (np.random.default_rng(0).random(a.shape) < 0.5).astype(np.uint8)
    assert ops.ssim(a, b) == pytest.approx(metrics.structural_similarity(a, b, **GAUSSIAN), abs=1e-5)


def test_ms_ssim_and_vif_equal_torchmetrics():
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("torchmetrics.functional.image")
    a = data.camera()[:352, :384]
    b = noisy(a)
    x, y = (torch.from_numpy(each.astype(float))[None, None] for each in (a, b))
    assert ops.vif(a, b) == pytest.approx(theirs.visual_information_fidelity(y, x).item(), abs=1e-5)
    # Its windows also cover a reflected border.
    expected = theirs.multiscale_structural_similarity_index_measure(y, x, data_range=255.0).item()
    assert ops.ms_ssim(a, b) == pytest.approx(expected, abs=1e-3)


def test_ms_ssim_equals_its_definition():
    a = data.camera()[:352, :384].astype(float)
    b, product = noisy(a).astype(float), 1
    found = ops.ms_ssim(a, b)
    window = np.outer(*[cv2.getGaussianKernel(11, 1.5)] * 2)
    for scale, power in enumerate((0.0448, 0.2856, 0.3001, 0.2363, 0.1333)):
        ma, mb, aa, bb, ab = (
            signal.fftconvolve(each, window, "valid") for each in (a, b, a * a, b * b, a * b)
        )
        term = (2 * (ab - ma * mb) + 7.65**2) / (aa - ma**2 + bb - mb**2 + 7.65**2)
        light = (2 * ma * mb + 2.55**2) / (ma**2 + mb**2 + 2.55**2) if scale == 4 else 1
        product *= (term * light).mean() ** power
        a, b = (each.reshape(len(each) // 2, 2, -1, 2).mean(axis=(1, 3)) for each in (a, b))
    assert found == pytest.approx(product, abs=1e-5)


def test_vsnr_has_a_threshold_and_minds_coarse_noise_more():
    a = data.camera().astype(np.float32)
    fine = np.random.default_rng(0).normal(size=a.shape)
    coarse = ndimage.gaussian_filter(fine, 4)
    assert ops.vsnr(a, a + 0.2 * fine) == np.inf
    assert np.inf > ops.vsnr(a, a + 5 * fine) > ops.vsnr(a, a + 15 * fine) + 5
    assert ops.vsnr(a, a + 8 * fine) > ops.vsnr(a, a + 8 * coarse / coarse.std()) + 3


def test_vsnrs_bands_equal_pywavelets():
    pywt = pytest.importorskip("pywt")
    plane = np.pad(data.camera()[128:384, 128:384] - np.float32(100), 256)
    levels = pywt.wavedec2(plane, "bior4.4", "periodization", level=5)[:0:-1]
    expected = [np.sqrt(np.var(bands, axis=(1, 2)).sum()) / 2**level for level, bands in enumerate(levels, 1)]
    np.testing.assert_allclose(band_deviations(plane), expected, rtol=1e-3)


def test_identical_images_and_masks():
    a = data.astronaut()[:200, :200]
    perfect = {"psnr": np.inf, "ssim": 1, "ms_ssim": 1, "vif": 1, "vsnr": np.inf}
    assert ops.quality_scores(a, a) == pytest.approx(perfect, abs=1e-5)
    b, mask = a.copy(), np.zeros((200, 200))
    b[150:] = 0
    assert np.isnan(list(ops.quality_scores(a, b, mask).values())).all()
    mask[10:40] = 1
    assert ops.quality_scores(a, b, mask) == pytest.approx(perfect, abs=2e-3)
    assert ops.quality_scores(a, b, mask + 1) == pytest.approx(ops.quality_scores(a, b))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda a: a[1:], "differ in size"),
        (lambda a: a / 255, "another scale"),
        (lambda a: a.astype(np.uint16), "another scale"),
        (lambda a: a[..., 0], "is grey"),
    ],
)
def test_pairs_that_cannot_be_compared(other, cause):
    with pytest.raises(FoveateError, match=cause):
        ops.psnr(a := data.astronaut()[:20, :20], other(a))
    with pytest.raises(FoveateError, match="at least 11x11"):
        ops.ssim(a[:10], a[:10])

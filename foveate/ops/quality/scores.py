"""The quality scores as operators. Each takes an optional mask, and is NaN if that holds nothing to score."""

from typing import Annotated

import cv2
import numpy as np
from annotated_types import doc

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.ops.quality.information import information_fidelity
from foveate.ops.quality.pairs import Peak, comparable, peak_of, weights_of
from foveate.ops.quality.structure import multiscale_similarity, similarity
from foveate.ops.quality.visibility import visual_snr

Grey = Annotated[bool, doc("Score luma alone.")]

PSNR = Variable("psnr", "score", "peak signal-to-noise ratio in dB, over all channels")
SSIM = Variable("ssim", "score", "structural similarity in Gaussian windows, averaged over channels")
MS_SSIM = Variable("ms_ssim", "score", "structural similarity of luma over five scales")
VIF = Variable("vif", "score", "visual information fidelity of luma, in the pixel domain")
VSNR = Variable("vsnr", "score", "visual signal-to-noise ratio of luma in dB")


@operator(output=PSNR)
def psnr(
    reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None, grey: Grey = False
) -> float:
    """The peak signal-to-noise ratio in dB. Identical images give infinity.

    Examples
    --------
    >>> round(psnr(np.uint8([[17]]), np.uint8([[1]])), 4)
    24.0484
    """
    peak, (a, b) = peak_of(reference, image, peak), comparable(reference, image, grey)
    inside = None if mask is None else (mask != 0).view(np.uint8)
    if not (count := a.size if inside is None else np.count_nonzero(inside) * a[0, 0].size):
        return np.nan
    error = cv2.norm(a, b, cv2.NORM_L2SQR, inside) / count
    return float(10 * np.log10(peak**2 / error)) if error else np.inf


@operator(output=SSIM)
def ssim(
    reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None, grey: Grey = False
) -> float:
    """Structural similarity, in whole 11x11 Gaussian windows, averaged over the channels."""
    return similarity(*comparable(reference, image, grey), weights_of(mask), peak_of(reference, image, peak))[
        0
    ]


@operator(output=MS_SSIM)
def ms_ssim(reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None) -> float:
    """Multi-scale structural similarity of luma. Under 176 pixels a side, it uses the scales that fit."""
    return multiscale_similarity(*_lumas(reference, image, mask, peak))


@operator(output=VIF)
def vif(reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None) -> float:
    """Visual information fidelity of luma in the pixel domain: the share of information that survives."""
    return information_fidelity(*_lumas(reference, image, mask, peak))


@operator(output=VSNR)
def vsnr(reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None) -> float:
    """The visual signal-to-noise ratio of luma in dB. Invisible distortions give infinity."""
    return visual_snr(*_lumas(reference, image, mask, peak))


def _lumas(
    reference: Array, image: Array, mask: Array | None, peak: float | None
) -> tuple[Array, Array, Array | None, float]:
    return *comparable(reference, image, grey=True), weights_of(mask), peak_of(reference, image, peak)


@operator(output=(PSNR, SSIM, MS_SSIM, VIF, VSNR), suite="quality")
def quality_scores(
    reference: Array, image: Array, mask: Array | None = None, *, peak: Peak = None
) -> dict[str, float]:
    """PSNR, SSIM, MS-SSIM, VIF and VSNR of an image against a reference, on the frame or inside a mask."""
    return {
        each.name: each.function(reference, image, mask, peak=peak)
        for each in (psnr, ssim, ms_ssim, vif, vsnr)
    }

"""Edge-aware smoothing by weighted least squares, a line at a time (Min et al. 2014).

OpenCV's gives other last bits when threads call it at once.
"""

import cv2
import numpy as np

from foveate.chunks.jit import f32, kernel
from foveate.chunks.variables import Array


def smoothed_within_edges(planes: list[Array], guide: Array, strength: float, contrast: float) -> list[Array]:
    """`contrast` is the difference of the RGB guide's values at which a link has fallen to 1/e."""
    colours = guide.astype(np.float32)
    links = [
        np.exp(np.sqrt(np.square(np.diff(each, axis=0)) @ np.ones(3, np.float32)) / np.float32(-contrast))
        for each in (colours, cv2.transpose(colours))
    ]
    planes = [np.array(each, np.float32, order="C") for each in planes]
    for share, own in ((4.0**-round_, own) for round_ in range(3) for own in links):
        for plane in planes:
            _solve_down(plane, own, f32(strength * share))
        planes = [cv2.transpose(plane) for plane in planes]
    return planes


@kernel()
def _solve_down(plane: Array, links: Array, strength: float) -> None:
    """Each column's tridiagonal system, in a form without subtraction, which keeps float32 exact enough."""
    height, width = plane.shape
    shares, masses = np.empty_like(links), np.ones(width, np.float32)
    for y in range(height - 1):
        for x in range(width):
            link = strength * links[y, x]
            gain = f32(1) / (masses[x] + link)
            shares[y, x] = link * gain
            plane[y + 1, x] += link * gain * plane[y, x]
            plane[y, x] *= gain
            masses[x] = f32(1) + link * gain * masses[x]
    for x in range(width):
        plane[height - 1, x] /= masses[x]
    for y in range(height - 2, -1, -1):
        for x in range(width):
            plane[y, x] += shares[y, x] * plane[y + 1, x]

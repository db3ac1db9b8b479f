"""Orientation energy (Malik, Belongie, Leung and Shi 2001)."""

from functools import lru_cache
from math import ceil
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.ops.filters.levels import luma


@lru_cache(maxsize=8)
def quadrature_pairs(orientations: int, scale: float, elongation: float) -> Array:
    """`(orientation, 2, y, x)`: a Gaussian's second derivative across, and its Hilbert transform."""
    from scipy.special import dawsn

    radius = ceil(3 * scale * max(elongation, 1.5))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1] / scale
    angles = np.pi * np.arange(orientations)[:, None, None] / orientations
    across, along = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    even = (across**2 - 1) * np.exp(-(across**2) / 2)
    odd = 2 / np.sqrt(np.pi) * ((across**2 - 1) * dawsn(across / np.sqrt(2)) - across / np.sqrt(2))
    filters = np.stack([even, odd], axis=1) * np.exp(-((along / elongation) ** 2) / 2)[:, None]
    filters -= filters.mean(axis=(2, 3), keepdims=True)
    return (filters / np.abs(filters).sum(axis=(2, 3), keepdims=True)).astype(np.float32)


@operator(output="energy")
def orientation_energy(
    picture: Array,
    *,
    orientations: Annotated[int, Interval(ge=1, le=64)] = 8,
    scale: Annotated[float, Interval(ge=0.5, le=20)] = 1.0,
    elongation: Annotated[float, Interval(ge=1, le=10)] = 3.0,
) -> Array:
    """The strength of edges and lines in grey: the root of the largest energy of any orientation.

    Parameters
    ----------
    orientations
        How many pairs of even and odd filters.
    scale
        Their standard deviation across the edge, in pixels.
    elongation
        How many times that they reach along it.
    """
    grey = luma(picture)
    grey, most = grey - grey.flat[0], np.zeros(grey.shape, np.float32)
    for pair in quadrature_pairs(orientations, scale, elongation):
        even, odd = (cv2.filter2D(grey, -1, each, borderType=cv2.BORDER_REFLECT) for each in pair)
        np.maximum(most, even * even + odd * odd, out=most)
    return np.sqrt(most, out=most)

"""Optical flow from coarse to fine."""

from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.jit import LANES
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.levels import full_scale, luma
from foveate.ops.motion.features import scatter, sparse_matches
from foveate.ops.motion.median import neighbour_steps, visibility, weighted_median
from foveate.ops.motion.planes import blank, differentiate, extend, inside, warp
from foveate.ops.motion.variational import equations, relax, stiffness, tensions

MAX_PIXELS = 2**26


class _Effort(NamedTuple):
    """The size of each level against the next, the warps at coarse levels and at the last, and matching."""

    ratio: float
    warps: int
    last_warps: int
    matches: bool


_PRESETS = {"fast": _Effort(0.5, 2, 1, matches=False), "accurate": _Effort(0.7, 3, 3, matches=True)}
Preset = Literal["fast", "accurate"]

_SMALLEST_SIDE, _REWEIGHTINGS, _SWEEPS = 12, 2, 5
# Matches guide the levels of fewer pixels than this.
_GUIDED = 40_000


@operator(output="flow")
def optical_flow(
    frame: Array,
    next_frame: Array,
    *,
    preset: Preset = "accurate",
    smoothness: Annotated[float, Interval(ge=0.01, le=100)] = 1.0,
) -> Array:
    """How far each pixel moves to the next frame, as (u, v): right and down, in pixels.

    It is the method of Brox et al. (2004) on grey, with edge-aware smoothness, weighted medians and sparse
    matches.

    Parameters
    ----------
    preset
        fast takes a third of the time, and misses small things that move far.
    smoothness
        The weight of smoothness against constancy. Raise it for noisy frames.
    """
    if frame.shape[0] * frame.shape[1] > MAX_PIXELS:
        raise FoveateError(f"frames are limited to {MAX_PIXELS:,} pixels")
    effort, whites = _PRESETS[preset], [full_scale(each) for each in (frame, next_frame)]
    whites = [max(whites)] * 2 if frame.dtype == next_frame.dtype else whites
    greys: list[Array] = [
        luma(each) * np.float32(255 / white) for each, white in zip((frame, next_frame), whites, strict=True)
    ]
    matches = sparse_matches(*greys) if effort.matches else np.empty((0, 4))
    levels = [[cv2.GaussianBlur(each, (0, 0), 0.5) for each in greys]]
    while min(greys[0].shape) * effort.ratio > _SMALLEST_SIDE:
        size = [round(side * effort.ratio) for side in greys[0].shape[::-1]]
        greys = [cv2.resize(cv2.GaussianBlur(each, (0, 0), 0.4 / effort.ratio), size) for each in greys]
        levels.append(greys)
    flow = np.zeros((2, *greys[0].shape), np.float32)
    while levels:
        first, second = levels.pop()
        scale = first.shape[1] / frame.shape[1]
        guiding = matches if first.size < _GUIDED and levels else matches[:0]
        warps = effort.warps if levels or not flow.any() else effort.last_warps
        flow = _refined(first, second, flow, guiding, smoothness * scale ** (1 / 3), warps)
    return np.dstack(tuple(flow))


def _refined(
    first: Array, second: Array, coarse: Array, matches: Array, smoothness: float, warps: int
) -> Array:
    shape, width = (len(first), first.shape[1]), first.shape[1]
    frame, warped, flow, start, guide, links, system, (other, seen, stiff) = np.split(
        blank(shape, 23), [3, 6, 8, 10, 13, 15, 20]
    )
    inside(frame[0], shape)[:], inside(other, shape)[:] = first, second
    for part, (plane, growth) in enumerate(
        zip(coarse, np.divide(shape, coarse.shape[1:])[::-1].tolist(), strict=True)
    ):
        inside(flow[part], shape)[:] = cv2.resize(plane, shape[::-1]) * growth
    for plane in (frame[0], other, *flow):
        extend(plane, width)
    differentiate(frame[0], width, frame[1], frame[2])
    stiffness(frame, width, smoothness, stiff)
    stiff[:, LANES + width :] = 0
    if len(matches):
        scatter(matches, first, second, inside(flow, shape), inside(guide, shape))

    for _ in range(warps):
        start[:] = flow
        warp(other, width, flow, warped[0], seen)
        differentiate(warped[0], width, warped[1], warped[2])
        for _ in range(_REWEIGHTINGS):
            tensions(flow, stiff, width, links)
            equations(frame, warped, seen, start, flow, guide, links, width, system)
            relax(flow, links, system, width, _SWEEPS)
    warp(other, width, flow, warped[0], seen)
    visibility(frame[0], warped[0], flow, width, seen)
    weighted_median(flow, frame[0], seen, width, neighbour_steps(seen.shape[1]), start)
    return inside(start, shape).copy()

"""The energy of Brox, Bruhn, Papenberg and Weickert (2004), linearised about a flow and relaxed.

Brightness and gradient are each constant under a robust penalty, and normalised by their own gradients
(Zimmer et al. 2011). Smoothness is the total variation, weakened across the image's edges.
"""

from typing import Any

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.simd import WIDE, load_wide, magnitude, root, store, where_less
from foveate.chunks.variables import Array
from foveate.ops.motion.planes import MARGIN, extend, row_start

# Grey runs to 255. Brightness weighs this much beside the gradient.
_BRIGHTNESS = 0.25
# First and second derivatives below these are noise, and the normalisation does not raise them.
_FLAT, _FLAT_GRADIENT = 3.0, 0.6
# The penalties are quadratic within so many pixels.
_DATA_SOFTNESS, _FLOW_SOFTNESS = 0.03, 0.01
# The gradient that halves smoothness, and how fast converging flow loses trust.
_EDGE, _SQUEEZE = 15.0, 5.0
_RELAXATION = 1.85


@kernel(allocates=False)
def stiffness(frame: Array, width: int, smoothness: float, out: Array) -> None:
    """How strongly each pixel's flow is smoothed, from the frame's value and two derivatives."""
    for y in range(len(out) - 2 * MARGIN):
        for at in range(row_start(out, y), row_start(out, y) + width, WIDE):
            across, down = load_wide(frame[1], at), load_wide(frame[2], at)
            store(out, at, smoothness / (1 + root(across * across + down * down) * (1 / _EDGE)))


@kernel(allocates=False)
def tensions(flow: Array, stiff: Array, width: int, links: Array) -> None:
    """The weights of the links to the right and downward, by the penalty's slope at this flow."""
    u, v, row = flow[0], flow[1], stiff.shape[1]
    for y in range(len(u) - 2 * MARGIN):
        start = row_start(u, y)
        for at in range(start, start + width, WIDE):
            for side, step in enumerate((1, row)):
                du, dv = (
                    load_wide(u, at + step) - load_wide(u, at),
                    load_wide(v, at + step) - load_wide(v, at),
                )
                own, other = load_wide(stiff, at), load_wide(stiff, at + step)
                store(
                    links[side],
                    at,
                    where_less(own, other, own, other) / root(du * du + dv * dv + _FLOW_SOFTNESS**2),
                )


@kernel(inline=True)
def _both(first: Array, second: Array, at: int) -> Any:
    return (load_wide(first, at) + load_wide(second, at)) * 0.5


@kernel(inline=True)
def uncovered(flow: Array, at: int) -> Any:
    """Near 0 where the flow converges: pixels there are being covered, and have no match."""
    u, v, row = flow[0], flow[1], flow.shape[2]
    spread = load_wide(u, at + 1) - load_wide(u, at - 1) + load_wide(v, at + row) - load_wide(v, at - row)
    return 1 / (1 + where_less(spread, 0, spread * spread, 0) * _SQUEEZE)


@kernel(inline=True)
def _constancy(frame: Array, warped: Array, at: int, du: Any, dv: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The data's normal equations for a step from the warp's flow: `[[a, b], [b, c]] step = -[p, q]`."""
    fx, fy, wx, wy, row = frame[1], frame[2], warped[1], warped[2], frame.shape[2]
    ix, iy, iz = _both(fx, wx, at), _both(fy, wy, at), load_wide(warped[0], at) - load_wide(frame[0], at)
    norm, error = ix * ix + iy * iy + _FLAT**2, iz + ix * du + iy * dv
    bright = _BRIGHTNESS / root(norm * (error * error + norm * _DATA_SOFTNESS**2))

    ixx = (_both(fx, wx, at + 1) - _both(fx, wx, at - 1)) * 0.5
    ixy = (_both(fx, wx, at + row) - _both(fx, wx, at - row)) * 0.5
    iyy = (_both(fy, wy, at + row) - _both(fy, wy, at - row)) * 0.5
    ixz, iyz = load_wide(wx, at) - load_wide(fx, at), load_wide(wy, at) - load_wide(fy, at)
    norm_x, error_x = ixx * ixx + ixy * ixy + _FLAT_GRADIENT**2, ixz + ixx * du + ixy * dv
    norm_y, error_y = ixy * ixy + iyy * iyy + _FLAT_GRADIENT**2, iyz + ixy * du + iyy * dv
    across, down = 1 / norm_x, 1 / norm_y
    slope = 1 / root(across * error_x * error_x + down * error_y * error_y + _DATA_SOFTNESS**2)
    across, down = across * slope, down * slope
    return (
        bright * ix * ix + across * ixx * ixx + down * ixy * ixy,
        bright * ix * iy + across * ixx * ixy + down * ixy * iyy,
        bright * iy * iy + across * ixy * ixy + down * iyy * iyy,
        bright * ix * iz + across * ixx * ixz + down * ixy * iyz,
        bright * iy * iz + across * ixy * ixz + down * iyy * iyz,
    )


@kernel(allocates=False)
def equations(
    frame: Array,
    warped: Array,
    seen: Array,
    start: Array,
    flow: Array,
    guide: Array,
    links: Array,
    width: int,
    out: Array,
) -> None:
    """Each pixel's flow as `M (sum of weighted neighbours) + b`: the three entries of M, and b.

    `frame` and `warped` hold a value and its two derivatives, the latter as warped by `start`. `guide` holds
    the u, v and weight of any sparse match.
    """
    row, right, down = seen.shape[1], links[0], links[1]
    for y in range(len(seen) - 2 * MARGIN):
        for at in range(row_start(seen, y), row_start(seen, y) + width, WIDE):
            u0, v0 = load_wide(start[0], at), load_wide(start[1], at)
            du, dv = load_wide(flow[0], at) - u0, load_wide(flow[1], at) - v0
            a, b, c, p, q = _constancy(frame, warped, at, du, dv)
            trust = load_wide(seen, at) * uncovered(start, at)
            off_u, off_v = u0 - load_wide(guide[0], at), v0 - load_wide(guide[1], at)
            guided = load_wide(guide[2], at) / root(
                (off_u + du) * (off_u + du) + (off_v + dv) * (off_v + dv) + 1
            )
            a, b, c = trust * a + guided + 1e-5, trust * b, trust * c + guided + 1e-5
            held = (
                load_wide(right, at)
                + load_wide(right, at - 1)
                + load_wide(down, at)
                + load_wide(down, at - row)
            )
            p, q = trust * p + guided * off_u + held * u0, trust * q + guided * off_v + held * v0
            scale = 1 / (magnitude(a * c - b * b) + held * (a + c + held) + 1e-12)
            m11, m12, m22 = (c + held) * scale, (0 - b) * scale, (a + held) * scale
            for number, value in enumerate((m11, m12, m22, u0 - m11 * p - m12 * q, v0 - m12 * p - m22 * q)):
                store(out[number], at, value)


@kernel(inline=True)
def _around(plane: Array, at: int, east: Any, west: Any, south: Any, north: Any) -> Any:
    beside = east * load_wide(plane, at + 1) + west * load_wide(plane, at - 1)
    return (
        beside + south * load_wide(plane, at + plane.shape[1]) + north * load_wide(plane, at - plane.shape[1])
    )


@kernel()
def relax(flow: Array, links: Array, system: Array, width: int, sweeps: int) -> None:
    """Red-black over-relaxation. The sweeps run down the image together, while its rows are in the cache."""
    u, v, right, down = flow[0], flow[1], links[0], links[1]
    height, row = len(u) - 2 * MARGIN, u.shape[1]
    m11, m12, m22, b1, b2 = system[0], system[1], system[2], system[3], system[4]
    chequer = (np.arange(WIDE + 1) % 2 * _RELAXATION).astype(np.float32)
    for front in range(height + 2 * sweeps - 1):
        for half in range(max(0, front - height + 1), min(2 * sweeps, front + 1)):
            start, rate = row_start(u, front - half), load_wide(chequer, front % 2)
            # Each vector is stored after the next is read: a load across a fresh store would stall.
            new_u, new_v = load_wide(u, start - WIDE), load_wide(v, start - WIDE)
            at = start
            while at < start + width:
                east, west = load_wide(right, at), load_wide(right, at - 1)
                south, north = load_wide(down, at), load_wide(down, at - row)
                sum_u, sum_v = (
                    _around(u, at, east, west, south, north),
                    _around(v, at, east, west, south, north),
                )
                store(u, at - WIDE, new_u)
                store(v, at - WIDE, new_v)
                old_u, old_v, mixed = load_wide(u, at), load_wide(v, at), load_wide(m12, at)
                new_u = old_u + rate * (
                    load_wide(m11, at) * sum_u + mixed * sum_v + load_wide(b1, at) - old_u
                )
                new_v = old_v + rate * (
                    mixed * sum_u + load_wide(m22, at) * sum_v + load_wide(b2, at) - old_v
                )
                at += WIDE
            store(u, at - WIDE, new_u)
            store(v, at - WIDE, new_v)
    extend(u, width)
    extend(v, width)

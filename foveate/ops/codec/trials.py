"""Operators that code depth, decode it from the bytes alone, and score what comes out."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import cv2
import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.codec.levels import Grid, checked_depth, known_in
from foveate.ops.codec.plane import Reconstruction, Seeds
from foveate.ops.codec.stream import CodecName, Quality, Rate, decode_depth, encode_depth
from foveate.ops.quality.scores import psnr, ssim
from foveate.ops.synthesis.views import VIEW, Position, interpolate_to_camera, interpolate_view

DECODED = Variable("decoded_depth", "map", "the decoded map; of two views, the left one's")
OF_DEPTH = (
    Variable("depth_psnr", "score", "PSNR of the decoded map over its known pixels, in dB"),
    Variable("bpp", "score", "the stream's bits per pixel, with its header", lower_is_better=True),
    Variable(
        "edge_rmse",
        "score",
        "the error within 2 pixels of a jump, in 255ths of the peak",
        lower_is_better=True,
    ),
    Variable("encode_ms", "score", "milliseconds to encode a map", lower_is_better=True),
    Variable("decode_ms", "score", "milliseconds to decode a map", lower_is_better=True),
)
OF_VIEWS = (
    Variable(
        "view_psnr", "score", "PSNR of the view from decoded depth against that from the original, in dB"
    ),
    Variable("view_ssim", "score", "SSIM of the same two views"),
)

# A jump is a difference of this many 255ths of the peak between neighbours.
_JUMP = 4
_warm: set[tuple[Any, ...]] = set()


def _peak(depth: Array) -> float:
    """255 of the map's own steps if those fit in a byte, and otherwise its range."""
    step, known = Grid.of(depth).step if depth.dtype.kind == "f" else 1, depth[known_in(depth)]
    return max(255 * step, float(known.max()) - float(known.min()))


def _trial(depths: Sequence[Array], **settings: Any) -> tuple[list[Array], dict[str, float]]:
    """Decoded maps as floats, and their scores pooled."""
    decoded, sums = [], np.zeros(8)
    for depth in map(checked_depth, depths):
        if not (known := known_in(depth)).any():
            raise FoveateError("the depth is unknown everywhere")
        # The first use of a codec in a process loads it, which is no part of its time.
        if (
            kind := (
                depth.dtype,
                *(settings[name] for name in ("codec", "reconstruction")),
                settings["quality"] == 100,
            )
        ) not in _warm:
            decode_depth(encode_depth(depth, **settings))
            _warm.add(kind)
        started = perf_counter()
        stream = encode_depth(depth, **settings)
        encoded = perf_counter()
        result = decode_depth(stream)
        times = encoded - started, perf_counter() - encoded
        decoded.append(np.where(known, result, np.float32(np.nan)))
        scaled = 255 / _peak(depth)
        errors = np.where(known, (decoded[-1] - np.float64(1) * depth) * scaled, 0) ** 2
        near = _near_jumps(np.where(known, depth * scaled, np.nan)) & known
        sums += errors.sum(), known.sum(), errors[near].sum(), near.sum(), len(stream), depth.size, *times
    squares, count, near_squares, near_count, length, pixels, *seconds = sums.tolist()
    scores = (
        10 * np.log10(255**2 * count / squares) if squares else np.inf,
        8 * length / pixels,
        np.sqrt(near_squares / max(near_count, 1)),
    )
    values = *scores, *(1000 * each / len(depths) for each in seconds)
    return decoded, {variable.name: value for variable, value in zip(OF_DEPTH, values, strict=True)}


def _near_jumps(depth: Array) -> Array:
    beside = np.zeros(depth.shape, bool)
    for plane, marks in ((depth, beside), (depth.T, beside.T)):
        jumps = np.abs(np.diff(plane, axis=0)) >= _JUMP
        marks[1:] |= jumps
        marks[:-1] |= jumps
    return cv2.dilate(beside.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _view_trial(
    render: Callable[[Array, Array], Array], depths: Sequence[Array], **settings: Any
) -> dict[str, Any]:
    decoded, scores = _trial(depths, **settings)
    original = render(
        *(np.where(np.isnan(result), result, depth) for result, depth in zip(decoded, depths, strict=True))
    )
    view = render(*decoded)
    return scores | {
        "view_psnr": psnr(original, view),
        "view_ssim": ssim(original, view),
        "view": view,
        DECODED.name: decoded[0],
    }


@operator(output=(*OF_DEPTH, DECODED), suite="codec")
def code_depth(
    depth: Array,
    *,
    codec: CodecName = "contour",
    quality: Quality = 50,
    rate: Rate = None,
    seeds: Seeds = "grid",
    reconstruction: Reconstruction = "interpolation",
) -> dict[str, Any]:
    """Code a depth or disparity map, and give its rate, errors and times, and the decoded map."""
    (decoded,), scores = _trial(
        [depth], codec=codec, quality=quality, rate=rate, seeds=seeds, reconstruction=reconstruction
    )
    return scores | {DECODED.name: decoded}


@operator(output=(*OF_VIEWS, *OF_DEPTH, VIEW, DECODED))
def code_views(
    left: Array,
    left_disparity: Array,
    right: Array,
    right_disparity: Array,
    *,
    codec: CodecName = "contour",
    quality: Quality = 50,
    rate: Rate = None,
    seeds: Seeds = "grid",
    reconstruction: Reconstruction = "interpolation",
    position: Position = 0.5,
) -> dict[str, Any]:
    """Code two rectified views' disparities, and also score the view between them against the uncoded one's.

    Parameters
    ----------
    position
        Of that view, from 0 at the left camera to 1.
    """
    return _view_trial(
        lambda near, far: interpolate_view(left, near, right, far, position=position),
        [left_disparity, right_disparity],
        codec=codec,
        quality=quality,
        rate=rate,
        seeds=seeds,
        reconstruction=reconstruction,
    )


@operator(output=(*OF_VIEWS, *OF_DEPTH, VIEW, DECODED))
def code_camera_views(
    left: Array,
    left_depth: Array,
    left_camera: Array,
    right: Array,
    right_depth: Array,
    right_camera: Array,
    *,
    codec: CodecName = "contour",
    quality: Quality = 50,
    rate: Rate = None,
    seeds: Seeds = "grid",
    reconstruction: Reconstruction = "interpolation",
    position: Position = 0.5,
) -> dict[str, Any]:
    """As code_views, for any two cameras. Inverse depth is coded, since that is what moves the pixels.

    Parameters
    ----------
    position
        Of the scored view, from 0 at the left camera to 1.
    """
    found = _view_trial(
        lambda near, far: interpolate_to_camera(
            left, 1 / near, left_camera, right, 1 / far, right_camera, position=position
        ),
        [1 / left_depth, 1 / right_depth],
        codec=codec,
        quality=quality,
        rate=rate,
        seeds=seeds,
        reconstruction=reconstruction,
    )
    return found | {DECODED.name: 1 / found[DECODED.name]}

"""Figures and photographs as data URIs, in one style."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from foveate.chunks.variables import Array
from foveate.ops.filters.levels import as_bytes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")

_THUMBNAIL_SIDE = 480


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(
            {
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
                "grid.color": "#e8e8e8",
                "font.size": 9,
                "figure.constrained_layout.use": True,
                "svg.fonttype": "none",  # the browser has glyphs that Matplotlib's font lacks
                "svg.hashsalt": "foveate",
                "text.parse_math": False,
            }
        )
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def short(label: str, most: int = 48) -> str:
    return label if len(label) <= most else f"{label[: most - 1]}\u2026"


def figure_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return _uri("svg+xml", buffer.getvalue())


def overlay_uri(image: Array, heat: Array | None, x: Array, y: Array) -> str:
    """A thumbnail of the image, tinted by a map, with dots at the fixations."""
    scale, size = _THUMBNAIL_SIDE / max(image.shape[:2]), _thumbnail_size(image)
    shown = _shrunk(image, size) / 255 if image.dtype == np.uint8 else _stretched(_shrunk(image, size))
    shown = np.rint(255 * np.broadcast_to(np.atleast_3d(shown), (*size[::-1], 3))).astype(np.uint8)
    pixels = np.ascontiguousarray(shown if heat is None else heated(shown, _shrunk(heat, size)))
    every = max(1, len(x) // 400)
    for centre in (np.stack([x, y], axis=1)[::every] * scale).astype(int).tolist():
        cv2.circle(pixels, centre, 3, (0, 0, 0), -1, cv2.LINE_AA)
        cv2.circle(pixels, centre, 2, (130, 255, 255), -1, cv2.LINE_AA)
    return photo_uri(pixels)


def heated(image: Array, heat: Array) -> Array:
    """RGB bytes of the image, tinted by a map."""
    return cv2.addWeighted(as_bytes(image), 0.45, coloured(_stretched(heat), "inferno"), 0.55, 0)


def _thumbnail_size(image: Array, side: int = _THUMBNAIL_SIDE) -> tuple[int, int]:
    scale = side / max(image.shape[:2])
    return max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))


def photo_uri(colours: Array, side: int = _THUMBNAIL_SIDE) -> str:
    """A thumbnail of RGB bytes."""
    shown = cv2.resize(colours[..., ::-1], _thumbnail_size(colours, side), interpolation=cv2.INTER_AREA)
    return _uri("jpeg", cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())


def lines_over(image: Array, strength: Array, side: int = 240) -> Array:
    """RGB bytes of the image, dimmed, with yellow lines that stay visible in a thumbnail."""
    width = max(1, round(max(strength.shape) / side))
    ink = cv2.dilate(strength.astype(np.float32), np.ones((width, width)))[..., None].clip(0, 1)
    return (0.7 * as_bytes(image) * (1 - ink) + ink * [255, 240, 60]).astype(np.uint8)


def outlined(image: Array, polygons: Array) -> Array:
    """The same for polygons as `(polygon, corner, 2)`."""
    lines = np.zeros(image.shape[:2], np.uint8)
    cv2.polylines(lines, list(np.nan_to_num(polygons).astype(np.int32)), True, (1,))
    return lines_over(image, lines, 480)


def coloured(shares: Array, name: str) -> Array:
    """RGB bytes of values within 0..1, and black for NaN."""
    return mpl.colormaps[name](shares.clip(0, 1), bytes=True)[..., :3]


def depth_colours(depth: Array, truth: Array) -> Array:
    """Bright is near, over the truth's range of ratios."""
    near, far = np.log(np.percentile(truth[truth > 0], [1, 99])) if (truth > 0).any() else (0, 1)
    return coloured((far - np.log(np.where(depth > 0, depth, np.nan))) / (far - near or 1), "viridis")


def tinted(image: Array, labels: Array) -> Array:
    """RGB bytes of the image, with a colour for each label but 0."""
    palette = np.rint(255 * to_rgba_array([*COLOURS[1:6], COLOURS[0], "#f0e442"])[:, :3]).astype(np.uint8)
    numbers = np.where(labels == 255, 1, labels).astype(np.int64)  # masks are often white
    mixed = cv2.addWeighted(colours := as_bytes(image), 0.4, palette[(numbers - 1) % len(palette)], 0.6, 0)
    return np.where((labels != 0)[..., None], mixed, colours)


def crop_uri(pixels: Array, white: float) -> str:
    """Every pixel, without loss."""
    shown = np.rint(np.nan_to_num(pixels) * (255 / white)).clip(0, 255).astype(np.uint8)
    return _uri("png", cv2.imencode(".png", shown[..., ::-1] if shown.ndim == 3 else shown)[1].tobytes())


def _shrunk(pixels: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(pixels.astype(np.float64), size, interpolation=cv2.INTER_AREA)


def _stretched(pixels: Array) -> Array:
    above = np.nan_to_num(pixels - np.fmin.reduce(pixels, axis=None))
    return above / (above.max() or 1)


def _uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"

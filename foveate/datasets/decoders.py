"""Each kind of image file, opened by the library that reads it whole and at its own bit depth."""

import logging
import math
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageMode

from foveate.chunks.variables import MAX_PIXELS, Array
from foveate.errors import FoveateError

# Pillow's own limit is lower than real panoramas and scans. Its warning would only precede our refusal.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Past this many pixels, TIFF and PNG decode into a temporary file, which the system can page out.
HUGE = 2**26

# NumPy reads a header with `ast`, which Python 3.11 cannot run on two threads at once.
_PARSING = Lock()

_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")


class Opened(NamedTuple):
    """A file whose header has been read. `decode` gives `(y, x[, channel])`, not yet turned upright."""

    height: int
    width: int
    dtype: str
    colour: bool
    alpha: bool
    orientation: int
    decode: Callable[[], Array]


@contextmanager
def open_file(path: Path) -> Iterator[Opened]:
    if path.suffix.lower() == ".npy":
        yield _open_npy(path)
    elif path.suffix.lower() == ".bin":
        yield _open_bin(path)
    elif path.suffix.lower() == ".pfm":
        yield _open_pfm(path)
    elif path.suffix.lower() in (".tif", ".tiff") and (deep := _open_with_tifffile(path)):
        yield deep
    else:
        with path.open("rb") as file, Image.open(file, formats=_PILLOW_FORMATS) as image:
            yield _open_with_pillow(image, path)


def _on_disk(shape: tuple[int, ...], dtype: Any) -> Array:
    with tempfile.TemporaryFile() as file:
        # Written out now, a full disk is an error; found through the mapping, it would be a crash.
        file.writelines([np.zeros(shape[1:], dtype).tobytes()] * shape[0])
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape)


def _open_npy(path: Path) -> Opened:
    with _PARSING:
        array: Array = np.lib.format.open_memmap(path, mode="r")
    while array.ndim > 2 and array.shape[0] == 1:  # a network's batch and channel
        array = array[0]
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise FoveateError(f"must hold a (y, x) array of numbers, not {array.dtype} of shape {array.shape}")
    height, width = array.shape[:2]
    return Opened(height, width, array.dtype.name, array.ndim == 3, False, 1, lambda: array)


def _open_pfm(path: Path) -> Opened:
    """The scale's sign gives the byte order.

    Its size is not applied: Middlebury's values are pixels as they are.
    """
    with path.open("rb") as file:
        header = re.match(rb"P([fF])\s+(\d+)\s+(\d+)\s+([-+.\deE]+)[ \r]*\n", file.read(200))
    if not header:
        raise FoveateError("not a PFM file, or its header is corrupt")
    shape, dtype = (
        (int(header[3]), int(header[2]), *[3] * (header[1] == b"F")),
        "<f4" if float(header[4]) < 0 else ">f4",
    )
    if path.stat().st_size < header.end() + 4 * math.prod(shape):
        raise FoveateError(f"is cut short of the {shape[1]}x{shape[0]} pixels in its header")

    def decode() -> Array:
        return np.fromfile(path, dtype, math.prod(shape), offset=header.end()).reshape(shape)[::-1]

    return Opened(shape[0], shape[1], "float32", len(shape) == 3, False, 1, decode)


def _open_bin(path: Path) -> Opened:
    """A panorama's map as bare floats. Only one of the two widths of float can make it 2:1."""
    for dtype in map(np.dtype, ("<f4", "<f8")):
        height = math.isqrt(path.stat().st_size // (2 * dtype.itemsize))
        if height and 2 * height**2 * dtype.itemsize == path.stat().st_size:
            pixels = np.memmap(path, dtype, "r", shape=(height, 2 * height))
            return Opened(height, 2 * height, dtype.name, False, False, 1, pixels.copy)
    raise FoveateError("does not hold the floats of one map that is twice as wide as it is high")


def _open_with_tifffile(path: Path) -> Opened | None:
    """For deep and huge files. Past 8 bits Pillow cuts colour down, and OpenCV scrambles separate planes."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its complaints end in our own error
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if len(tiff.pages) > 1 and not tiff.pages[1].aspage().is_reduced:
            raise FoveateError("has several pages; save one image a file")
        colour = page.photometric == tifffile.PHOTOMETRIC.RGB
        extra = page.samplesperpixel - (3 if colour else 1)
        plain = (colour or page.photometric == tifffile.PHOTOMETRIC.MINISBLACK) and extra in (0, 1)
        huge = page.imagelength * page.imagewidth > HUGE
        if np.max(page.bitspersample) <= 8 and not (plain and huge and page.bitspersample == 8):
            return None
        if not plain:
            raise FoveateError("past 8 bits, a TIFF must be grey or RGB")
        orientation = int(page.tags.valueof("Orientation", 1))

    def decode() -> Array:
        scratch = _on_disk(page.shape, page.dtype) if huge else None
        pixels = tifffile.imread(path, key=0, maxworkers=1, buffersize=2**25, out=scratch)
        return np.moveaxis(pixels, 0, 2) if page.axes == "SYX" else pixels

    return Opened(
        page.imagelength, page.imagewidth, np.dtype(page.dtype).name, colour, extra == 1, orientation, decode
    )


def _open_with_pillow(image: Image.Image, path: Path) -> Opened:
    if image.mode in ("L", "LA", "I", "F") or image.mode.startswith("I;16"):
        mode = image.mode
    else:
        mode = (
            "L"
            if image.mode == "1"
            else "RGBA"
            if image.mode != "RGB" and image.has_transparency_data
            else "RGB"
        )
    deep = _is_cut_or_widened(image)

    def decode() -> Array:
        plain = mode == image.mode and not image.has_transparency_data and mode in ("L", "I;16", "RGB")
        if image.format == "PNG" and plain and image.height * image.width > HUGE:
            import imagecodecs

            scratch = _on_disk((image.height, image.width, *[3] * (mode == "RGB")), dtype)
            return imagecodecs.png_decode(np.memmap(path, mode="r"), out=scratch)  # type: ignore[arg-type]
        image.load()
        if deep:
            return _decode_sixteen_bits(path)
        return np.asarray(image if image.mode == mode else image.convert(mode))

    dtype = "uint16" if deep else np.dtype(ImageMode.getmode(mode).typestr).name
    return Opened(
        image.height, image.width, dtype, "RGB" in mode, "A" in mode, _orientation(image, path), decode
    )


def _orientation(image: Image.Image, path: Path) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    # Asking a PNG for EXIF that it lacks decodes the whole image, so look for the chunk first.
    if image.format == "PNG" and "exif" not in image.info:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 2**17))
            if b"eXIf" not in file.read():
                return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _is_cut_or_widened(image: Image.Image) -> bool:
    """Whether the file has 16 bits, and Pillow would give 8 or 32."""
    coding = image.tile[0].args if getattr(image, "tile", None) else ""  # type: ignore[attr-defined]
    if image.format == "PPM":
        return image.mode == "I" or (image.mode == "RGB" and isinstance(coding, tuple) and coding[-1] > 255)
    return image.format == "PNG" and "RGB" in image.mode and ";16" in coding


def _decode_sixteen_bits(path: Path) -> Array:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise FoveateError("cannot be decoded at 16 bits")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels

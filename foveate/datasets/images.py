"""Decoding image and `.npy` files, upright and at their own bit depth."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageMode

from foveate.chunks.runner import Runner
from foveate.chunks.variables import MAX_PIXELS, Array, check_size, computable
from foveate.errors import FoveateError, located, reason

# Pillow's own limit is lower than real panoramas and scans. Its warning would only precede our refusal.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_BATCH = 256
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
# EXIF orientation: whether to transpose, then the step along y and along x.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Header(NamedTuple):
    height: int
    width: int
    dtype: str
    colour: bool
    alpha: bool


def read_header(path: Path) -> Header:
    """What a file holds, without decoding it."""
    with _reading(path):
        if path.suffix.lower() == ".npy":
            array = _mapped_array(path)
            return Header(array.shape[0], array.shape[1], array.dtype.name, array.ndim == 3, alpha=False)
        with _opened(path) as image:
            dtype = (
                "uint16" if _is_deep_colour(image) else np.dtype(ImageMode.getmode(_mode(image)).typestr).name
            )
            width, height = image.size[:: -1 if _upright(image, path)[0] else 1]
            return Header(height, width, dtype, _mode(image).startswith("RGB"), _mode(image).endswith("A"))


def read_pixels(path: Path) -> tuple[Array, Array | None]:
    """A file's grey or RGB values, and its alpha channel if it has one."""
    with _reading(path):
        if path.suffix.lower() == ".npy":
            return np.array(_mapped_array(path)), None
        with _opened(path) as image:
            deep, mode = _is_deep_colour(image), _mode(image)
            transpose, down, across = _upright(image, path)
            image.load()
            pixels = (
                _deep_colour(path)
                if deep
                else np.asarray(image if image.mode == mode else image.convert(mode))
            )
        pixels = (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]
        if mode == "LA":
            return pixels[..., 0], pixels[..., 1]
        return (pixels[..., :3] if pixels.ndim == 3 else pixels), (pixels[..., 3] if mode == "RGBA" else None)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with located(path):
        try:
            yield
        except FoveateError:
            raise
        except Image.DecompressionBombError:
            raise FoveateError(f"claims more than the limit of {MAX_PIXELS:,} pixels an image") from None
        except Image.UnidentifiedImageError:
            raise FoveateError("not an image, or its header is corrupt") from None
        except Exception as error:  # decoders raise many types for a broken file
            raise FoveateError(f"cannot be decoded ({reason(error)})") from None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        check_size(image.height, image.width)
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise FoveateError("has several pages; save one image a file")
        yield image


def _mode(image: Image.Image) -> str:
    """The Pillow mode to decode to."""
    if image.mode in ("L", "LA", "I", "F") or image.mode.startswith("I;16"):
        return image.mode
    if image.mode == "1":
        return "L"
    return "RGBA" if image.mode != "RGB" and image.has_transparency_data else "RGB"


def _upright(image: Image.Image, path: Path) -> tuple[bool, int, int]:
    if image.format == "TIFF":
        return False, 1, 1  # the decoders turn these themselves
    # Asking a PNG for EXIF that it lacks decodes the whole image, so look for the chunk first.
    if image.format == "PNG" and "exif" not in image.info and not _ends_with_exif(path):
        return False, 1, 1
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1), (False, 1, 1))


def _ends_with_exif(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**17))
        return b"eXIf" in file.read()


def _is_deep_colour(image: Image.Image) -> bool:
    """Pillow would cut these to 8 bits."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) > 8
    coding = image.tile[0].args if getattr(image, "tile", None) else ""  # type: ignore[attr-defined]
    if image.format == "PPM":
        return isinstance(coding, tuple) and coding[-1] > 255
    return image.format == "PNG" and ";16" in coding


def _deep_colour(path: Path) -> Array:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise FoveateError("cannot be decoded at 16 bits")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _mapped_array(path: Path) -> Array:
    array: Array = np.lib.format.open_memmap(path, mode="r")
    while array.ndim > 2 and array.shape[0] == 1:  # a network's batch and channel
        array = array[0]
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise FoveateError(f"must hold a (y, x) array of numbers, not {array.dtype} of shape {array.shape}")
    check_size(*array.shape[:2])
    return array


def read_headers(paths: Sequence[Path], runner: Runner) -> list[Header]:
    """Check every file's header, so that most bad files are refused before anything is written."""
    headers: dict[int, list[Header]] = {}
    batches = (range(start, min(start + _BATCH, len(paths))) for start in range(0, len(paths), _BATCH))

    def receive(batch: range, found: list[Header]) -> None:
        headers[batch.start] = found

    runner.map(_read_batch, list(map(str, paths)), batches, receive, label="check", total=len(paths))
    return [header for start in sorted(headers) for header in headers[start]]


def _read_batch(paths: Sequence[str], batch: range) -> list[Header]:
    return [read_header(Path(paths[at])) for at in batch]


def common_dtype(headers: Iterable[Header]) -> str:
    """A type that holds every file's values unchanged."""
    return np.result_type(*{computable(np.dtype(header.dtype)) for header in headers}).name

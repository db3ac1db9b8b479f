"""Reading image and `.npy` files: upright, within the size limit, and with errors that name the file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from foveate.chunks.runner import Runner
from foveate.chunks.variables import MAX_PIXELS, Array, check_size, computable
from foveate.datasets.decoders import Opened, open_file
from foveate.errors import FoveateError, located, reason

_BATCH = 256
# By EXIF orientation: those that swap the axes, and those that then reverse y and x.
_TRANSPOSED, _FLIPPED_DOWN, _FLIPPED_ACROSS = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)


class Header(NamedTuple):
    height: int
    width: int
    dtype: str
    colour: bool
    alpha: bool
    vectors: bool = False


@dataclass(frozen=True)
class Decoded:
    """Pixels that take more than opening a file: a frame of a video, say, or coded depth. It must pickle."""

    # Whether other variables are decoded from the same file.
    shares_file: ClassVar[bool] = False

    path: Path

    def header(self) -> Header:
        return read_header(self.path)

    def read(self) -> Array:
        raise NotImplementedError


Entry = Path | str | Decoded


def read_header(entry: Entry) -> Header:
    """What a file holds, without decoding it."""
    if isinstance(entry, Decoded):
        return entry.header()
    path = Path(entry)
    with _reading(path) as file:
        height, width = (file.width, file.height) if file.orientation in _TRANSPOSED else file[:2]
        return Header(height, width, file.dtype, file.colour, file.alpha)


def read_pixels(entry: Entry) -> tuple[Array, Array | None]:
    """A file's grey or RGB values, and its alpha channel if it has one."""
    if isinstance(entry, Decoded):
        return entry.read(), None
    with _reading(Path(entry)) as file:
        pixels = file.decode()
    pixels = pixels.swapaxes(0, 1) if file.orientation in _TRANSPOSED else pixels
    pixels = pixels[::-1] if file.orientation in _FLIPPED_DOWN else pixels
    pixels = pixels[:, ::-1] if file.orientation in _FLIPPED_ACROSS else pixels
    if file.alpha:
        return (pixels[..., :3] if file.colour else pixels[..., 0]), pixels[..., -1]
    return pixels, None


def file_of(entry: Entry) -> Path:
    return entry.path if isinstance(entry, Decoded) else Path(entry)


def as_grey(pixels: Array) -> Array:
    """A map that was saved with three equal channels. Lossy formats leave them two levels apart."""
    if pixels.shape[2:] not in ((3,), (4,)):
        return pixels
    if np.ptp(pixels[..., :3], axis=2).max() > (2 if pixels.dtype.kind == "u" else 0):
        raise FoveateError("is in colour; a map must be grey values, not a colour-coded picture")
    return pixels[..., 1]


@contextmanager
def _reading(path: Path) -> Iterator[Opened]:
    with located(path):
        try:
            with open_file(path) as file:
                check_size(file.height, file.width)
                yield file
        except FoveateError:
            raise
        except Image.DecompressionBombError:
            raise FoveateError(f"claims more than the limit of {MAX_PIXELS:,} pixels an image") from None
        except Image.UnidentifiedImageError:
            raise FoveateError("not an image, or its header is corrupt") from None
        except Exception as error:  # decoders raise many types for a broken file
            raise FoveateError(f"cannot be decoded ({reason(error)})") from None


def read_headers(paths: Sequence[Entry], runner: Runner) -> list[Header]:
    """Check every file's header, so that most bad files are refused before anything is written."""
    if not paths:
        return []
    headers: dict[int, list[Header]] = {}
    batches = (range(start, min(start + _BATCH, len(paths))) for start in range(0, len(paths), _BATCH))

    def receive(batch: range, found: list[Header]) -> None:
        headers[batch.start] = found

    runner.map(_read_batch, paths, batches, receive, label="check", total=len(paths))
    return [header for start in sorted(headers) for header in headers[start]]


def _read_batch(paths: Sequence[Entry], batch: range) -> list[Header]:
    return [read_header(paths[at]) for at in batch]


def common_dtype(headers: Iterable[Header]) -> str:
    """A type that holds every file's values unchanged."""
    return np.result_type(*{computable(np.dtype(header.dtype)) for header in headers}).name

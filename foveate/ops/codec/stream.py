"""The depth stream: its header and checksum, and what all codecs share. docs/codecs.md gives the layout."""

import struct
import zlib
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Interval, doc
from pydantic import AfterValidator

from foveate.chunks.parameters import checked, choices
from foveate.chunks.variables import Array
from foveate.errors import FoveateError, require_extra
from foveate.ops.codec import anchors
from foveate.ops.codec.chains import code_cracks, inside_of, outline_of
from foveate.ops.codec.contour import CONTOUR
from foveate.ops.codec.edge import EDGE
from foveate.ops.codec.entropy import Coder, code_settings, corrupt, decoder, encoder, finished, require_end
from foveate.ops.codec.levels import Grid, checked_depth, code_palette, known_in, palette_of, palette_values
from foveate.ops.codec.plane import Plane, Reconstruction, Request, Seeds
from foveate.ops.codec.platelet import PLATELET

FORMAT_VERSION = 1
MAX_PIXELS = 2**27

# A codec's number in the header is its place here.
_CODECS = (
    CONTOUR,
    EDGE,
    PLATELET,
    anchors.HEVC,
    anchors.H264,
    anchors.JPEG2000,
    anchors.JPEGXL,
    anchors.AVIF,
)
Quality = Annotated[
    float, Interval(ge=1, le=100), doc("From 1 to 100, which is lossless for all but edge and platelet.")
]
Rate = Annotated[
    Annotated[float, Gt(0)] | None,
    doc("In place of a quality: the most bits per pixel that a stream may take."),
]


def _installed(codec: str) -> str:
    """So that a sweep says what it lacks before any work starts."""
    if codec in ("hevc", "h264"):
        require_extra("codecs")
    return codec


CodecName = Annotated[
    Literal["contour", "edge", "platelet", "hevc", "h264", "jpeg2000", "jpegxl", "avif"],
    AfterValidator(_installed),
    doc("contour, edge and platelet are ours; the others are anchors."),
]

_MAGIC = b"FVD"
_LAYOUT = struct.Struct("<3sBBBIIII")
_GRID = struct.Struct("<dd")
_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.float32)))
_LOSSLESS = 4
# A stream is padded to a byte for so many pixels, so that a small file cannot ask for much memory.
_PIXELS_A_BYTE = 4096


class Header(NamedTuple):
    magic: bytes
    version: int
    codec: int
    flags: int
    height: int
    width: int
    coded_bytes: int
    payload_bytes: int

    @property
    def has_grid(self) -> bool:
        return self.flags == _TYPES.index(np.dtype(np.float32))

    @property
    def total_bytes(self) -> int:
        content = _LAYOUT.size + _GRID.size * self.has_grid + self.coded_bytes + self.payload_bytes + 4
        return max(content, self.height * self.width // _PIXELS_A_BYTE)


@checked
def encode_depth(
    depth: Array,
    *,
    codec: CodecName = "contour",
    quality: Quality = 50,
    rate: Rate = None,
    seeds: Seeds = "grid",
    reconstruction: Reconstruction = "interpolation",
) -> bytes:
    """Compress a depth or disparity map of 8 or 16 bits, where 0 is unknown, or of floats, where NaN is.

    Examples
    --------
    >>> decode_depth(encode_depth(np.uint16([[0, 1500, 1501]]), quality=100)).tolist()
    [[0, 1500, 1501]]
    """
    depth = checked_depth(depth)
    if depth.size > MAX_PIXELS:
        raise FoveateError(f"{depth.size:,} pixels are past the limit of {MAX_PIXELS:,} for a depth stream")

    def at(quality: float) -> bytes:
        stream = _encoded(depth, choices(CodecName).index(codec), Request(quality, seeds, reconstruction))
        # Near the top, a clean map is smaller when it is exact.
        nearly = codec == "contour" and 92 <= quality < 100 and depth.dtype.kind == "u"
        return min(at(100), stream, key=len) if nearly else stream

    if rate is None:
        return at(quality)
    budget, low, high = rate * depth.size / 8, 1.0, 100.0
    if len(best := at(low)) > budget:
        raise FoveateError(
            f"{codec} needs {8 * len(best) / depth.size:.3g} bits per pixel for this map, which is over "
            f"the rate of {rate:g}"
        )
    while high - low > 0.1:
        if len(stream := at(middle := (low + high) / 2)) <= budget:
            low, best = middle, stream
        else:
            high = middle
    return best if high < 100 or depth.dtype.kind == "f" or len(stream := at(100)) > budget else stream


def _encoded(depth: Array, number: int, request: Request) -> bytes:
    codec, coder, grid = _CODECS[number], encoder(8 * depth.size + 2**19), b""
    flags = _TYPES.index(depth.dtype)
    if request.quality == 100 and codec.exact:
        codec, flags, (keys, places) = codec.exact, flags | _LOSSLESS, palette_of(depth)
        plane = Plane(places, 0, len(code_palette(coder, keys, 2**32)) - 1)
    else:
        if depth.dtype.kind == "f":
            steps = Grid.of(depth)
            grid, depth = _GRID.pack(steps.first, steps.step), steps.levels(depth)
        plane = _code_frame(coder, depth)
    payload = codec.encode(coder, plane, request)
    coded = finished(coder)
    header = Header(
        _MAGIC, FORMAT_VERSION, number, flags, len(depth), depth.shape[1], len(coded), len(payload)
    )
    body = (_LAYOUT.pack(*header) + grid + coded + payload).ljust(header.total_bytes - 4, b"\0")
    return body + zlib.crc32(body).to_bytes(4, "little")


def _code_frame(coder: Coder, levels: Array) -> Plane:
    """Code the range of the known levels, and the outline of the unknown ones.

    A decoder's levels are all 1.
    """
    known, high = known_in(levels), int(levels.max())
    whole = bool(known.all())
    low = int(levels.min() if whole else levels.min(where=known, initial=high))
    limits = (
        (low, 65535),
        (high, 65535),
        (levels.dtype == np.uint16, 1),
        (not whole, 1),
        (bool(known[0, 0]), 1),
    )
    low, high, deep, masked, first = code_settings(coder, *limits)
    if low > high or (high > 255 and not deep):
        raise corrupt()
    levels = levels.astype(np.uint16 if deep else np.uint8, copy=False)
    if not masked:
        return Plane(levels, low, high)
    code_cracks(coder, outline := outline_of(known))
    return Plane(levels if whole else _continued(levels, known), low, high, inside_of(outline, bool(first)))


def _continued(levels: Array, known: Array) -> Array:
    """Unknown pixels take the nearest known level, which costs a codec least."""
    from scipy.ndimage import distance_transform_cdt

    return (
        levels[tuple(distance_transform_cdt(~known, return_distances=False, return_indices=True))]
        if known.any()
        else levels
    )


def read_header(stream: bytes) -> Header:
    """Check all that can be checked without decoding."""
    if stream[:3] != _MAGIC[: len(stream)] or not stream:
        raise FoveateError("not a Foveate depth stream")
    if len(stream) > 3 and stream[3] > FORMAT_VERSION:
        raise FoveateError(
            f"the stream has format version {stream[3]}, and needs a newer Foveate, or is damaged"
        )
    if len(stream) < _LAYOUT.size + 4:
        raise FoveateError("the stream is truncated")
    header = Header(*_LAYOUT.unpack_from(stream))
    if not 0 < header.height * header.width <= MAX_PIXELS:
        raise FoveateError(
            f"the stream claims {header.width}x{header.height} pixels; the limit is {MAX_PIXELS:,}"
        )
    if len(stream) != header.total_bytes:
        raise FoveateError(
            f"the stream is truncated or altered: it has {len(stream):,} bytes, and its header says "
            f"{header.total_bytes:,}"
        )
    if zlib.crc32(stream[:-4]) != int.from_bytes(stream[-4:], "little"):
        raise FoveateError("the stream is damaged: its checksum is wrong")
    codec = _CODECS[header.codec] if header.codec < len(_CODECS) else None
    if not (
        header.version
        and codec
        and header.flags & ~_LOSSLESS < len(_TYPES)
        and (codec.exact or not header.flags & _LOSSLESS)
    ):
        raise corrupt()
    return header


def holds_floats(stream: bytes) -> bool:
    return _TYPES[read_header(stream).flags & ~_LOSSLESS].kind == "f"


def decode_depth(stream: bytes) -> Array:
    """The depth map in a stream from `encode_depth`, in the type that it had."""
    if not isinstance(stream, bytes | bytearray | memoryview):
        raise FoveateError(f"a stream is bytes, not {type(stream).__name__}")
    header = read_header(stream := bytes(stream))
    codec, dtype, shape = (
        _CODECS[header.codec],
        _TYPES[header.flags & ~_LOSSLESS],
        (header.height, header.width),
    )
    start = _LAYOUT.size + _GRID.size * header.has_grid
    coder, payload = (
        decoder(stream[start : start + header.coded_bytes]),
        stream[start + header.coded_bytes :][: header.payload_bytes],
    )
    if header.flags & _LOSSLESS and codec.exact:
        keys = code_palette(coder, np.empty(0, np.int64), 2 ** (8 * dtype.itemsize) - 1)
        blank = np.zeros(shape, np.uint8 if len(keys) <= 256 else np.uint16)
        places = codec.exact.decode(coder, Plane(blank, 0, len(keys) - 1), payload)
        require_end(coder)
        if places.max() >= len(keys):
            raise corrupt()
        return palette_values(keys, dtype)[places]
    plane = _code_frame(coder, np.ones(shape, np.uint8))
    levels = np.clip(codec.decode(coder, plane, payload), plane.low, plane.high)
    require_end(coder)
    if plane.known is not None:
        levels *= plane.known
    if header.has_grid:
        return Grid(*_GRID.unpack_from(stream, _LAYOUT.size)).values(plane.high)[levels]
    if levels.dtype != dtype:
        raise corrupt()
    return levels

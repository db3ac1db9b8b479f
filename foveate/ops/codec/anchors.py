"""Standard codecs behind the same interface, each at its best settings for squared error on grey values."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from foveate.chunks.variables import Array
from foveate.errors import FoveateError, reason, require_extra
from foveate.ops.codec.entropy import Coder
from foveate.ops.codec.plane import Codec, Plane, Request

# Smaller pictures are padded to this side, and all to even sides.
_LEAST = 64
_ONE_QUIET_THREAD = "log-level=none:pools=none:frame-threads=1"


@dataclass(frozen=True)
class _Anchor:
    """`compress` takes pixels, their bits, and a quality or None for lossless.

    `deepest` is the most bits it has.
    """

    compress: Callable[[Array, int, float | None], bytes]
    expand: Callable[[bytes, Array], Array]
    deepest: int
    exact: bool

    def _form(self, plane: Plane) -> tuple[int, float, bool]:
        """The bits, the gain that makes 16-bit values fill them, and whether their two bytes are stacked."""
        if plane.values.dtype == np.uint8:
            return 8, 0, False
        if self.exact:
            return (16, 0, False) if self.deepest == 16 else (8, 0, True)
        return self.deepest, (2**self.deepest - 1) / max(plane.high - plane.low, 1), False

    def encode(self, _: Coder, plane: Plane, request: Request) -> bytes:
        (bits, gain, stacked), pixels = self._form(plane), plane.values
        if gain:
            pixels = np.rint((pixels - np.float64(plane.low)) * gain).astype(np.uint16)
        if stacked:
            pixels = np.concatenate(np.divmod(pixels, 256)).astype(np.uint8)
        padded = np.pad(pixels, [(0, _padded(side) - side) for side in pixels.shape], "edge")
        try:
            return bytes(self.compress(padded, bits, None if self.exact else request.quality))
        except FoveateError:
            raise
        except Exception as error:  # each library has its own types
            raise FoveateError(f"the codec's library refused this map ({reason(error)})") from None

    def decode(self, _: Coder, plane: Plane, payload: bytes) -> Array:
        (bits, gain, stacked), (height, width) = self._form(plane), plane.values.shape
        blank = np.empty(
            (_padded(height * (1 + stacked)), _padded(width)), np.uint8 if bits == 8 else np.uint16
        )
        try:
            pixels = self.expand(payload, blank)
        except FoveateError:
            raise
        except Exception as error:
            raise FoveateError(f"the stream is corrupt ({reason(error)})") from None
        if (pixels.shape, pixels.dtype) != (blank.shape, blank.dtype):
            raise FoveateError("the stream is corrupt: its picture is not of the size and type in its header")
        if stacked:
            return pixels[:height, :width] * np.uint16(256) + pixels[height : 2 * height, :width]
        pixels = pixels[:height, :width]
        return np.rint(pixels / gain + plane.low).clip(0, plane.high).astype(np.uint16) if gain else pixels


def _padded(side: int) -> int:
    return max(_LEAST, side + side % 2)


def _anchor(compress: Any, expand: Any, deepest: int) -> Codec:
    lossy, exact = (_Anchor(compress, expand, deepest, each) for each in (False, True))
    return Codec(lossy.encode, lossy.decode, Codec(exact.encode, exact.decode))


def quantisation_parameter(quality: float) -> int:
    """HEVC's and H.264's QP falls by one for every two points of quality.

    >>> [quantisation_parameter(quality) for quality in (1, 18, 58, 99)]
    [51, 42, 22, 2]
    """
    return 51 - int(quality // 2)


def _video(library: str, pixels: Array, bits: int, quality: float | None) -> bytes:
    import av

    encoder: Any = av.CodecContext.create(library, "w")
    encoder.height, encoder.width = pixels.shape
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = (
        "gray" if bits == 8 else f"gray{bits}le",
        Fraction(1, 25),
        1,
    )
    if library == "libx265":
        rate = "lossless=1" if quality is None else f"qp={quantisation_parameter(quality)}"
        own = {"x265-params": f"{rate}:ipratio=1:keyint=1:range=full:info=0:{_ONE_QUIET_THREAD}"}
    else:
        # x264 counts its QP from the bottom of the deeper range.
        qp = 0 if quality is None else quantisation_parameter(quality) + 6 * (bits - 8)
        own = {"x264-params": f"qp={qp}:ipratio=1:keyint=1:fullrange=on"}
    encoder.options = {"preset": "veryslow", "tune": "psnr", **own}
    packets = [*encoder.encode(av.VideoFrame.from_ndarray(pixels, encoder.pix_fmt)), *encoder.encode(None)]
    units = b"".join(map(bytes, packets)).split(b"\0\0\1")
    # x264 always writes its settings as a message of type 6, which would count against it.
    return b"\0\0\1".join(unit for unit in units if library == "libx265" or unit[:1] != b"\6")


def _from_video(codec: str, payload: bytes, blank: Array) -> Array:
    require_extra("codecs")
    import av

    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    decoder.options = {"max_pixels": str((len(blank) + 128) * (blank.shape[1] + 128))}
    luma = [*decoder.decode(av.Packet(payload)), *decoder.decode(None)][0].planes[0]
    return np.frombuffer(luma, blank.dtype).reshape(luma.height, -1)[:, : luma.width]


def _jpeg2000(pixels: Array, bits: int, quality: float | None) -> Any:
    import imagecodecs

    target: Any = None if quality is None else 28 + 0.34 * quality  # in dB
    return imagecodecs.jpeg2k_encode(
        pixels, target, codecformat="j2k", reversible=quality is None, numthreads=1
    )


def _jpegxl(pixels: Array, bits: int, quality: float | None) -> Any:
    import imagecodecs

    rate: Any = (
        {"lossless": True} if quality is None else {"distance": 25 * 2 ** (-quality / 12), "lossless": False}
    )
    return imagecodecs.jpegxl_encode(pixels, effort=9, usecontainer=False, numthreads=1, **rate)


def _avif(pixels: Array, bits: int, quality: float | None) -> Any:
    import imagecodecs

    # Given one channel the library is always lossless. Three equal ones are coded as one.
    level, given = (100, pixels) if quality is None else (min(round(quality), 99), np.dstack([pixels] * 3))
    return imagecodecs.avif_encode(
        given, level, speed=0, bitspersample=bits, pixelformat="yuv400", numthreads=1
    )


def _from_still(name: str, payload: bytes, blank: Array) -> Array:
    import imagecodecs

    # Given where to put the picture, the library refuses one of another size before it decodes.
    return getattr(imagecodecs, f"{name}_decode")(payload, numthreads=1, out=blank)


HEVC = _anchor(partial(_video, "libx265"), partial(_from_video, "hevc"), 12)
H264 = _anchor(partial(_video, "libx264"), partial(_from_video, "h264"), 10)
JPEG2000 = _anchor(_jpeg2000, partial(_from_still, "jpeg2k"), 16)
JPEGXL = _anchor(_jpegxl, partial(_from_still, "jpegxl"), 16)
AVIF = _anchor(_avif, partial(_from_still, "avif"), 12)

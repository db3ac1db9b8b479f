"""Decode altered streams whose checksums are right. Any outcome but a map or a FoveateError fails.

Run it with NUMBA_BOUNDSCHECK=1, as `python -m tests.ops.forge_streams COUNT`.
"""

import struct
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from foveate import FoveateError, ops
from tests.ops.test_codecs import sealed


def forged(stream, rng):
    body, start = bytearray(stream[:-4]), 22
    how = rng.integers(6)
    if how == 0:
        body[rng.integers(3, 6)] = rng.integers(8)
    elif how == 1:
        body[6:14] = struct.pack("<II", *rng.choice([1, 2, 9, 69, 71, 300], 2))
    elif how == 2:
        at = rng.integers(start, len(body))
        body[at:] = rng.choice([bytes(len(body)), b"\xff" * len(body), rng.bytes(len(body))])[
            : len(body) - at
        ].ljust(len(body) - at, b"\0")
    elif how == 3:
        body = body[: rng.integers(start, len(body))]
        body[14:22] = struct.pack("<II", len(body) - start, 0)
    else:
        for at in rng.integers(start, len(body), rng.integers(1, 4)):
            body[at] ^= 1 << rng.integers(8)
    return sealed(body)


def main(count):
    rng = np.random.default_rng(0)
    with np.load(Path(__file__).parents[1] / "data/depth-streams-1.npz") as pinned:
        streams = [pinned[name].tobytes() for name in pinned if not name.endswith("pixels")]
    for codec in ("jpeg2000", "jpegxl", "avif", *["hevc", "h264"] * bool(find_spec("av"))):
        streams.append(ops.encode_depth(ops.decode_depth(streams[0]), codec=codec))
    for stream in streams:
        ops.decode_depth(stream)
    for number in range(count):
        stream = forged(streams[number % len(streams)], rng)
        with suppress(FoveateError):
            assert ops.decode_depth(stream).shape == struct.unpack_from("<II", stream, 6)


if __name__ == "__main__":
    main(int(sys.argv[1]))

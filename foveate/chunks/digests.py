"""Hashes of an item's values, shape and type. 0 is kept for an item without a value.

An odd digest is XXH3 of the whole item. An even one is a sum over its values, so that workers who each hold
one region can add theirs up.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from foveate.chunks.variables import Array, read_only


def _seed(shape: tuple[int, ...], dtype: Any) -> int:
    return xxh3_64_intdigest(f"{shape} {np.dtype(dtype).name}".encode())


def digest(values: Array) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(values).data, _seed(values.shape, values.dtype)) | 1


def region_sum(pixels: Array, top: int, left: int) -> int:
    from foveate.chunks.mixing import mixed_sum  # importing images should not wait for numba

    bits = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(f"u{pixels.itemsize}")
    return int(mixed_sum(read_only(bits), top, left * (bits.shape[1] // pixels.shape[1])))


def summed_digest(total: int, shape: tuple[int, ...], dtype: Any) -> int:
    return (total + _seed(shape, dtype)) * 2 % 2**64 or 2


def matches(pixels: Array, stored: int) -> bool:
    if stored % 2:
        return digest(pixels) == stored
    return summed_digest(region_sum(pixels, 0, 0), pixels.shape, pixels.dtype) == stored


def column_bytes(column: Array) -> bytes | memoryview:
    """What to hash of a column, of numbers or of text."""
    if column.dtype.kind in "OTU":
        return "\0".join(column.tolist()).encode()
    return np.ascontiguousarray(column).data


def checksum(columns: Iterable[Array]) -> str:
    """One hash of whole columns."""
    hashed = xxh3_128()
    for column in columns:
        hashed.update(column_bytes(column))
    return hashed.hexdigest()

"""Unpadded items in and out of a sharded Zarr array.

The bytes are those of Zarr's `sharding_indexed` codec. They are handled here because the zarr library holds a
whole padded shard in memory to write it, and reads a lost chunk as zeros.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc
from xxhash import xxh3_64_intdigest

from foveate.chunks.group import Metadata, chunk_key, damaged
from foveate.chunks.location import Location
from foveate.chunks.variables import Array, Shape

Index = tuple[int, int, int]

_ABSENT = 2**64 - 1
_CHECKSUM_BYTES = 4

blosc.use_threads = False  # Dask supplies the threads


def digest(pixels: Array) -> int:
    """A hash of an item's values, shape and type. Never 0, which marks an item without a value."""
    seed = xxh3_64_intdigest(f"{pixels.shape} {pixels.dtype.name}".encode())
    return xxh3_64_intdigest(np.ascontiguousarray(pixels).data, seed) or 1


def native_form(dtype: Any, colour: bool) -> str:
    """An item's own type and channels, kept where the array holds it in a wider form."""
    return f"{np.dtype(dtype).name} {'rgb' if colour else 'grey'}"


def restore(pixels: Array, native: str) -> Array:
    """Undo the widening of an item to its array's type and channels."""
    if not native:
        return pixels
    dtype, channels = native.split()
    return (pixels[..., 0] if channels == "grey" and pixels.ndim == 3 else pixels).astype(dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Raster:
    """An array of dimensions `(item, y, x[, channel])`."""

    location: Location
    metadata: Metadata

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.metadata["data_type"])

    @property
    def colour(self) -> bool:
        return len(self.metadata["shape"]) == 4

    @cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        """One inner chunk, without its item dimension."""
        return tuple(self.metadata["codecs"][0]["configuration"]["chunk_shape"][1:])

    @cached_property
    def chunks_in_a_shard(self) -> Index:
        items, height, width = self.metadata["chunk_grid"]["configuration"]["chunk_shape"][:3]
        return items, height // self.chunk_shape[0], width // self.chunk_shape[1]

    def tiles(self, item: int, shape: Shape) -> Iterator[tuple[Index, Index, tuple[slice, slice]]]:
        """For each inner chunk that an item touches: its shard, its place there, and the pixels it holds."""
        height, width = self.chunk_shape[:2]
        items, rows, columns = self.chunks_in_a_shard
        for row, column in product(range(-(-shape[0] // height)), range(-(-shape[1] // width))):
            yield (
                (item // items, row // rows, column // columns),
                (item % items, row % rows, column % columns),
                (slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)),
            )

    def file(self, shard: Index) -> Location:
        return self.location / chunk_key(self.metadata, *shard, *[0] * self.colour)


class ShardWriter:
    """Compresses items as they come. One writer must get all the items of a shard: two would lose data."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._shards: dict[Index, dict[Index, bytes]] = defaultdict(dict)

    def add(self, item: int, pixels: Array) -> None:
        raster = self._raster
        if raster.colour and pixels.ndim == 2:
            pixels = pixels[..., None]
        for shard, place, region in raster.tiles(item, pixels.shape[:2]):
            chunk = part = pixels[region]
            if part.shape != raster.chunk_shape:
                chunk = np.zeros(raster.chunk_shape, raster.dtype)
                chunk[: part.shape[0], : part.shape[1]] = part
            chunk = np.ascontiguousarray(chunk, raster.dtype)
            self._shards[shard][place] = blosc.compress(chunk, b"lz4", 5, blosc.SHUFFLE)

    def flush(self) -> None:
        while self._shards:
            shard, chunks = self._shards.popitem()
            index = np.full((*self._raster.chunks_in_a_shard, 2), _ABSENT, "<u8")
            pieces: list[bytes] = []
            offset = 0
            for place, data in chunks.items():
                index[place] = offset, len(data) + _CHECKSUM_BYTES
                offset += len(data) + _CHECKSUM_BYTES
                pieces += data, _checksum(data)
            self._raster.file(shard).write(*pieces, index.tobytes(), _checksum(index.tobytes()))


class ShardReader:
    """Reads the given items. From a remote store, their chunks in a shard come in one request."""

    def __init__(self, raster: Raster, items: Sequence[int] | Array) -> None:
        self._raster = raster
        self._items = np.asarray(items)
        self._indexes: dict[Index, Array] = {}
        self._span: tuple[Index, int, bytes] | None = None

    def read(self, item: int, shape: Shape) -> Array:
        raster = self._raster
        pixels = np.empty(shape + raster.chunk_shape[2:], raster.dtype)
        for shard, place, region in raster.tiles(item, shape):
            whole = pixels.shape == raster.chunk_shape
            chunk = pixels if whole else np.empty(raster.chunk_shape, raster.dtype)
            try:
                data = _verified(self._chunk_bytes(shard, place))
                if int.from_bytes(data[4:8], "little") != chunk.nbytes:  # the size in Blosc's header
                    raise ValueError("a chunk of another size")
                blosc.decompress(data, chunk)
            except (FileNotFoundError, ValueError, RuntimeError):
                raise damaged(raster.file(shard)) from None
            if not whole:
                part = pixels[region]
                part[...] = chunk[: part.shape[0], : part.shape[1]]
        return pixels

    def _chunk_bytes(self, shard: Index, place: Index) -> bytes:
        file, index = self._raster.file(shard), self._index(shard)
        offset, size = index[place].tolist()
        if offset == _ABSENT:
            raise ValueError("no such chunk")
        if file.is_local:
            return file.read(offset, offset + size)
        if self._span is None or self._span[0] != shard:
            numbers, rows = np.divmod(self._items, len(index))
            wanted = index[rows[numbers == shard[0]]].reshape(-1, 2)
            wanted = wanted[wanted[:, 0] != _ABSENT]
            start = int(wanted[:, 0].min())
            self._span = shard, start, file.read(start, int(wanted.sum(axis=1).max()))
        _, start, data = self._span
        return data[offset - start : offset - start + size]

    def _index(self, shard: Index) -> Array:
        if shard not in self._indexes:
            shape = (*self._raster.chunks_in_a_shard, 2)
            data = self._raster.file(shard).read(-8 * int(np.prod(shape)) - _CHECKSUM_BYTES)
            self._indexes[shard] = np.frombuffer(_verified(data), "<u8").reshape(shape)
        return self._indexes[shard]


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")


def _verified(sealed: bytes) -> bytes:
    data = sealed[:-_CHECKSUM_BYTES]
    if _checksum(data) != sealed[-_CHECKSUM_BYTES:]:
        raise ValueError("wrong checksum")
    return data

"""Unpadded items in and out of a sharded Zarr array.

The bytes are those of Zarr's `sharding_indexed` codec. They are handled here because the zarr library holds a
whole padded shard in memory to write it, and reads a lost chunk as zeros.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from foveate.chunks.group import Metadata, chunk_key, damaged
from foveate.chunks.location import Location
from foveate.chunks.regions import Region
from foveate.chunks.variables import Array, Shape

Index = tuple[int, int, int]

_ABSENT = 2**64 - 1
_CHECKSUM_BYTES = 4

blosc.use_threads = False  # Dask supplies the threads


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

    @cached_property
    def shard_shape(self) -> Shape:
        height, width = self.metadata["chunk_grid"]["configuration"]["chunk_shape"][1:3]
        return height, width

    @property
    def form(self) -> str:
        return native_form(self.dtype, self.colour)

    def tiles(self, item: int, region: Region) -> list[tuple[Index, Index, Region]]:
        """The inner chunks that a region touches, shard by shard: the shard, the place there, the extent."""
        size = self.chunk_shape[0], self.chunk_shape[1]
        items, rows, columns = self.chunks_in_a_shard
        return sorted(
            (
                (item // items, y // rows, x // columns),
                (item % items, y % rows, x % columns),
                Region.cell(y, x, size),
            )
            for y, x in region.cells(size)
        )

    def file(self, shard: Index) -> Location:
        return self.location / chunk_key(self.metadata, *shard, *[0] * self.colour)

    def remove_shards_past(self, heights: Array, widths: Array) -> None:
        """Remove what an interrupted append left: the shards beyond those of the items of these sizes."""
        last = (len(heights) - 1) // self.chunks_in_a_shard[0]
        shapes = set(
            zip(
                *(sides[last * self.chunks_in_a_shard[0] :].tolist() for sides in (heights, widths)),
                strict=True,
            )
        )
        live = {(last, *cell) for shape in shapes for cell in Region.whole(shape).cells(self.shard_shape)}
        for file in self.location.files():
            numbers = re.fullmatch(r"c[./](\d+)[./](\d+)[./](\d+)([./]0)?", file)
            if numbers and (shard := tuple(map(int, numbers.groups()[:3])))[0] >= last and shard not in live:
                (self.location / file).remove()


class ShardWriter:
    """Compresses items as they come. One writer must get all the chunks of a shard: two would lose data.

    Given the shapes of the items that will come in order, it writes a large item's outer shards at once.
    """

    def __init__(self, raster: Raster, shapes: Mapping[int, Shape] | None = None) -> None:
        self._raster = raster
        self._shapes = shapes
        self._shards: dict[Index, dict[Index, bytes]] = defaultdict(dict)

    def add(self, item: int, pixels: Array, region: Region | None = None) -> None:
        """Add a whole item, or a region that starts at the corner of a chunk."""
        raster, region = self._raster, region or Region.whole(pixels.shape)
        if raster.colour and pixels.ndim == 2:
            pixels = pixels[..., None]
        for shard, tiles in groupby(raster.tiles(item, region), key=lambda tile: tile[0]):
            for _, place, extent in tiles:
                chunk = part = pixels[extent.inside(region)]
                if part.shape != raster.chunk_shape:
                    chunk = np.zeros(raster.chunk_shape, raster.dtype)
                    chunk[: part.shape[0], : part.shape[1]] = part
                chunk = np.ascontiguousarray(chunk, raster.dtype)
                self._shards[shard][place] = blosc.compress(chunk, b"lz4", 5, blosc.SHUFFLE)
            if self._shapes and any(shard[1:]):
                top, left, *_ = Region.cell(shard[1], shard[2], raster.shard_shape)
                if not any(at > item and h > top and w > left for at, (h, w) in self._shapes.items()):
                    self._write(shard)

    def flush(self) -> None:
        for shard in list(self._shards):
            self._write(shard)

    def _write(self, shard: Index) -> None:
        index = np.full((*self._raster.chunks_in_a_shard, 2), _ABSENT, "<u8")
        pieces: list[bytes] = []
        offset = 0
        for place, data in self._shards.pop(shard).items():
            index[place] = offset, len(data) + _CHECKSUM_BYTES
            offset += len(data) + _CHECKSUM_BYTES
            pieces += data, _checksum(data)
        self._raster.file(shard).write(*pieces, index.tobytes(), _checksum(index.tobytes()))


class ShardReader:
    """Reads the given items. From a remote store, their chunks in a shard come in one request."""

    def __init__(self, raster: Raster, items: Sequence[int] | Array) -> None:
        self._raster = raster
        self._items = np.asarray(items)
        self._indexes: dict[Index, tuple[Location, Array]] = {}
        self._span: tuple[Index, int, bytes] | None = None

    def read(self, item: int, region: Region) -> Array:
        raster = self._raster
        pixels = np.empty(region.shape + raster.chunk_shape[2:], raster.dtype)
        for shard, place, extent in raster.tiles(item, region):
            chunk = pixels if extent == region else np.empty(raster.chunk_shape, raster.dtype)
            try:
                data = _verified(self._chunk_bytes(shard, place))
                if int.from_bytes(data[4:8], "little") != chunk.nbytes:  # the size in Blosc's header
                    raise ValueError("a chunk of another size")
                blosc.decompress(data, chunk)
            except (FileNotFoundError, ValueError, RuntimeError):
                raise damaged(raster.file(shard)) from None
            if chunk is not pixels:
                shared = extent.overlap(region)
                pixels[shared.inside(region)] = chunk[shared.inside(extent)]
        return pixels

    def _chunk_bytes(self, shard: Index, place: Index) -> bytes:
        file, index = self._index(shard)
        offset, size = index[place].tolist()
        if offset == _ABSENT:
            raise ValueError("no such chunk")
        if file.is_local or len(self._items) == 1:
            return file.read(offset, offset + size)
        if self._span is None or self._span[0] != shard:
            numbers, rows = np.divmod(self._items, len(index))
            wanted = index[rows[numbers == shard[0]]].reshape(-1, 2)
            wanted = wanted[wanted[:, 0] != _ABSENT]
            start = int(wanted[:, 0].min())
            self._span = shard, start, file.read(start, int(wanted.sum(axis=1).max()))
        _, start, data = self._span
        return data[offset - start : offset - start + size]

    def _index(self, shard: Index) -> tuple[Location, Array]:
        if shard not in self._indexes:
            file, shape = self._raster.file(shard), (*self._raster.chunks_in_a_shard, 2)
            data = _verified(file.read(-8 * int(np.prod(shape)) - _CHECKSUM_BYTES))
            self._indexes[shard] = file, np.frombuffer(data, "<u8").reshape(shape)
        return self._indexes[shard]


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")


def _verified(sealed: bytes) -> memoryview:
    # Data followed by its own CRC-32C always has this one, so nothing need be copied.
    if google_crc32c.value(sealed) != 0x48674BC7:
        raise ValueError("wrong checksum")
    return memoryview(sealed)[:-_CHECKSUM_BYTES]

"""A Zarr group that changes in one step or not at all.

The root's `zarr.json` lists every array, so replacing that one file is the commit. Zarr allows two spellings
of chunk keys, `c/0/0` and `c.0.0`. New chunks take the spelling that the live array does not use, so the old
version stays whole until the commit, with no renames, on a disk or an object store alike.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from foveate.chunks.location import PARTIAL, Location
from foveate.chunks.variables import Array
from foveate.errors import FoveateError

Metadata: TypeAlias = dict[str, Any]

# The format version that each kind of group is written in.
FORMATS = {"store": 1, "results": 1}

_METADATA = "zarr.json"
# Inside an array's folder, where Zarr readers do not look. It also marks an unfinished group as ours.
_LOCK = "item/.foveate-lock"
_CHUNK_VALUES = 2**22


def chunk_key(metadata: Metadata, *index: int) -> str:
    return _separator(metadata).join(["c", *map(str, index)])


def _separator(metadata: Metadata) -> str:
    return metadata["chunk_key_encoding"].get("configuration", {}).get("separator", "/")


@dataclass(frozen=True)
class Group:
    """A group as it stood when it was opened."""

    location: Location
    attributes: dict[str, Any]
    arrays: dict[str, Metadata]

    @classmethod
    def find(cls, location: Location, kind: str) -> "Group | None":
        try:
            root = json.loads((location / _METADATA).read())
            found, version = root["attributes"]["foveate"], int(root["attributes"]["format_version"])
            arrays = root["consolidated_metadata"]["metadata"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise FoveateError(f"{location}: not a Foveate {kind}, or its {_METADATA} is damaged") from None
        if found != kind:
            raise FoveateError(f"{location}: holds Foveate {found}, not a {kind}")
        if version > FORMATS[kind]:
            raise FoveateError(f"{location}: format version {version} needs a newer Foveate")
        if any("/" in name or "\\" in name or name.startswith(".") for name in arrays):
            raise FoveateError(f"{location}: its {_METADATA} lists an array outside the {kind}")
        return cls(location, root["attributes"], arrays)

    @classmethod
    def open(cls, location: Location, kind: str) -> "Group":
        if group := cls.find(location, kind):
            return group
        if (location / _LOCK).exists():
            raise FoveateError(f"{location}: writing this {kind} has not finished; run that command again")
        raise FoveateError(f"{location}: no Foveate {kind} here")

    def read(self, name: str) -> Array:
        """A whole unsharded array. Zarr would read a lost chunk as zeros; here it is an error."""
        metadata = self.arrays[name]
        chunk_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        grid = (range(-(-size // step)) for size, step in zip(metadata["shape"], chunk_shape, strict=True))
        try:
            keys = [chunk_key(metadata, *index) for index in product(*grid)]
            files = {key: (self.location / name / key).read() for key in keys}
            files[_METADATA] = json.dumps(metadata).encode()
            memory = MemoryStore({key: Buffer.from_bytes(data) for key, data in files.items()})
            array = np.asarray(zarr.open_array(memory, mode="r", zarr_format=3)[...])
        except (FileNotFoundError, ValueError, RuntimeError):
            raise damaged(self.location / name) from None
        return array.astype(object) if array.dtype.kind == "T" else array


def damaged(location: Location) -> FoveateError:
    return FoveateError(f"{location}: missing or damaged, or replaced since it was opened")


class Transaction:
    """Changes to a group. `transaction` makes one."""

    def __init__(self, location: Location, before: Group | None) -> None:
        self.location = location
        self.before = before
        self.attributes = dict(before.attributes) if before else {}
        self.arrays = dict(before.arrays) if before else {}
        self._live = dict(self.arrays)
        self._touched: set[str] = set()

    def remove(self, *names: str) -> None:
        for name in names:
            if self.arrays.pop(name, None):
                self._touched.add(name)

    def resize(self, name: str, shape: Sequence[int]) -> None:
        """Grow an array. Its chunks stay where they are."""
        self.arrays[name] = self.arrays[name] | {"shape": list(shape)}
        self._touched.add(name)

    def clear(self) -> None:
        self.remove(*self.arrays)
        self.attributes.clear()

    def write(self, name: str, data: Array, dims: Sequence[str], **attributes: Any) -> None:
        """Add an array that fits in memory."""
        files: dict[str, Any] = {}
        rows = [max(1, min(count, _CHUNK_VALUES * count // max(1, data.size))) for count in data.shape[:1]]
        dtype = str if data.dtype.kind in "OTU" else data.dtype
        array = self._create(
            files, name, data.shape, dtype, dims, attributes, chunks=(*rows, *data.shape[1:])
        )
        array[...] = data
        for key, buffer in files.items():
            if key != _METADATA:
                (self.location / name / key).write(buffer.to_bytes())

    def declare(
        self,
        name: str,
        shape: Sequence[int],
        dtype: Any,
        dims: Sequence[str],
        attributes: Metadata,
        **grid: Any,
    ) -> Metadata:
        """Add an array whose chunks others will write."""
        self._create({}, name, shape, dtype, dims, attributes, **grid)
        return self.arrays[name]

    def _create(
        self,
        files: dict[str, Any],
        name: str,
        shape: Sequence[int],
        dtype: Any,
        dims: Sequence[str],
        attributes: Metadata,
        **grid: Any,
    ) -> "zarr.Array[Any]":
        live = self._live.get(name)
        array = zarr.create_array(
            MemoryStore(files),
            shape=tuple(shape),
            dtype=dtype,
            dimension_names=tuple(dims),
            attributes=attributes,
            compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding={
                "name": "default",
                "separator": "." if live and _separator(live) == "/" else "/",
            },
            config={"write_empty_chunks": True},
            **grid,
        )
        self._settle(name)
        self._touched.add(name)
        self.arrays[name] = json.loads(files[_METADATA].to_bytes())
        return array

    def _commit(self, kind: str) -> None:
        if Group.find(self.location, kind) != self.before:
            raise FoveateError(f"{self.location}: another command changed it meanwhile; run this one again")
        root = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": self.attributes | {"foveate": kind, "format_version": FORMATS[kind]},
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": self.arrays},
        }
        (self.location / _METADATA).write(json.dumps(root, indent=1).encode())

    def _settle_all(self, live: Mapping[str, Metadata]) -> None:
        self._live = dict(live)
        for name in self._touched:
            self._settle(name)

    def _settle(self, name: str) -> None:
        """Make an array's folder agree with the root: its own metadata and the live chunks, no others."""
        folder, live = self.location / name, self._live.get(name)
        if live:
            (folder / _METADATA).write(json.dumps(live, indent=1).encode())
        elif name != "item":
            folder.remove()
            return
        for entry in folder.names():
            spelling = "/" if entry == "c" else "." if entry.startswith("c.") else None
            if entry.endswith(PARTIAL) or spelling not in (None, live and _separator(live)):
                (folder / entry).remove()


@contextmanager
def transaction(location: Location, kind: str) -> Iterator[Transaction]:
    """Commit the changes if the block ends well; otherwise leave the group as it was."""
    existed = location.exists()
    if not Group.find(location, kind) and location.names() and not (location / _LOCK).exists():
        raise FoveateError(f"{location}: exists and is not a Foveate {kind}; choose another place")
    with (location / _LOCK).locked(f"{location}: another command is writing to it") as check:
        changes = Transaction(location, Group.find(location, kind))
        try:
            yield changes
            check()
            changes._commit(kind)
        finally:
            # The root alone says whether the commit happened. If tidying fails, the next writer does it.
            with suppress(OSError, FoveateError):
                check()
                if after := Group.find(location, kind):
                    changes._settle_all(after.arrays)
                else:
                    changes._settle_all({})
                    if location.is_local:  # elsewhere the lease is still in use
                        (location / "item").remove()
                        if not existed and not location.names():
                            location.remove()

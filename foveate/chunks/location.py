"""A path or an fsspec URL, with writes that are whole or absent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from filelock import FileLock, Timeout
from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from foveate.errors import FoveateError, reason

Address: TypeAlias = "str | os.PathLike[str] | Location"

PARTIAL = ".partial"


@dataclass(frozen=True)
class Location:
    fs: AbstractFileSystem
    path: str
    shown: str

    @classmethod
    def of(cls, address: Address) -> "Location":
        if isinstance(address, Location):
            return address
        text = os.fspath(address)
        if "://" not in text:
            return cls(LocalFileSystem(), Path(text).expanduser().absolute().as_posix(), text)
        try:
            fs, path = url_to_fs(text)
        except (ImportError, ValueError) as error:
            raise FoveateError(f"{text}: {reason(error)}") from None
        return cls(fs, path.rstrip("/"), text)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path}/{name}", f"{self.shown.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.shown

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def exists(self) -> bool:
        return self.fs.exists(self.path)

    def names(self) -> list[str]:
        """What a folder holds; nothing if it does not exist."""
        self.fs.invalidate_cache(self.path)
        try:
            entries = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries)

    def files(self) -> list[str]:
        """The paths within a folder of every file under it."""
        return [path.removeprefix(f"{self.path}/") for path in self.fs.find(self.path)]

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        return self.fs.cat_file(self.path, start=start, end=end)

    def write(self, *pieces: bytes) -> None:
        self.stream(pieces)

    def stream(self, pieces: Iterable[bytes]) -> None:
        """Replace the file in one step. An object store does so by itself."""
        if self.is_local:
            _replace_durably(Path(self.path), pieces)
        else:
            self.fs.pipe_file(self.path, b"".join(pieces))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm(self.path, recursive=True)

    @contextmanager
    def locked(self, busy: str) -> Iterator[None]:
        """Hold this file as a lock, which the system releases if the process dies."""
        if not self.is_local:
            self.write(b"")
            yield
            return
        lock = FileLock(self.path, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FoveateError(busy) from None
        try:
            yield
        finally:
            lock.release()


def _replace_durably(path: Path, pieces: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)

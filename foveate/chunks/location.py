"""A path or an fsspec URL, with writes that are whole or absent."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from uuid import uuid4

from filelock import FileLock, Timeout
from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from foveate.chunks.lease import lease
from foveate.errors import FoveateError, reason

Address: TypeAlias = "str | os.PathLike[str] | Location"

T = TypeVar("T")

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
            # Other machines write here too, so a remembered listing would soon be wrong.
            fs, path = url_to_fs(text, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            extra = "needs the extra `s3`: pip install 'foveate[s3]'"
            raise FoveateError(
                f"{redacted(text)}: {extra if text.startswith('s3:') else reason(error)}"
            ) from None
        return cls(fs, path.rstrip("/"), redacted(text))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path}/{name}", f"{self.shown.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.shown

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_stream(self) -> bool:
        """A pipe or a device, such as /dev/stdout, is written to and never replaced."""
        path = Path(self.path)
        special = path.parent.as_posix() in ("/dev", "/dev/fd") or path.is_fifo() or path.is_char_device()
        return self.is_local and special

    def _call(self, method: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Whatever a storage library raises becomes an OSError that names this place."""
        try:
            return method(*arguments, **options)
        except FileNotFoundError:
            raise
        except Exception as error:
            if self.is_local:
                raise
            raise OSError(errno.EIO, f"the storage failed ({redacted(reason(error))})", self.shown) from None

    def exists(self) -> bool:
        try:
            return bool(self._call(self.fs.info, self.path))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def names(self) -> list[str]:
        """What a folder holds; nothing if it does not exist."""
        try:
            entries = self._call(self.fs.ls, self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries)

    def files(self) -> list[str]:
        """The paths within a folder of every file under it."""
        return [path.removeprefix(f"{self.path}/") for path in self._call(self.fs.find, self.path)]

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        return self._call(self.fs.cat_file, self.path, start=start, end=end)

    def write(self, *pieces: bytes) -> None:
        self.stream(pieces)

    def stream(self, pieces: Iterable[bytes]) -> None:
        """Replace the file in one step. An object store does so by itself."""
        if self.is_stream:
            with Path(self.path).open("ab") as device:
                device.writelines(pieces)
        elif self.is_local:
            _replace_durably(Path(self.path), pieces)
        else:
            self._call(self.fs.pipe_file, self.path, b"".join(pieces))

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists, and tell which."""
        try:
            self._call(self.fs.pipe_file, self.path, data, mode="create")
        except OSError:
            # Stores word this refusal in different ways.
            if not self.exists():
                raise
            return False
        return True

    def remove(self) -> None:
        # A remote `rm` would read brackets in the path as a wildcard.
        with suppress(FileNotFoundError):
            if self.is_local:
                self.fs.rm(self.path, recursive=True)
            for path in () if self.is_local else self._call(self.fs.find, self.path):
                self._call(self.fs.rm_file, path)

    @contextmanager
    def locked(self, busy: str) -> Iterator[Callable[[], None]]:
        """Hold a lock that ends if the process dies. Yields a check that it is still held."""
        if not self.is_local:
            with lease(self, busy) as check:
                yield check
            return
        lock = FileLock(self.path, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FoveateError(busy) from None
        try:
            yield lambda: None
        finally:
            lock.release()


def redacted(text: str) -> str:
    """Without the passwords in its URLs.

    >>> redacted("sftp://me:secret@host/data")
    'sftp://me@host/data'
    """
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1@", text)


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

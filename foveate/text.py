"""Reading the files that users type."""

import gzip
import zlib
from pathlib import Path

import charset_normalizer

from foveate.errors import FoveateError

MAX_TEXT_BYTES = 2**31


def read_bytes(path: Path) -> bytes:
    """A typed file's content, unpacked if its name ends in `.gz`."""
    if not path.is_file():
        raise FoveateError(f"{path}: no such file")
    data = bytearray()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while max(len(data), path.stat().st_size) <= MAX_TEXT_BYTES:
                if not (piece := file.read(2**24)):
                    return bytes(data)
                data += piece
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FoveateError(f"{path}: cannot be unpacked ({error})") from None
    raise FoveateError(f"{path}: past the limit of {MAX_TEXT_BYTES:,} bytes for a text file")


def read_text(path: Path) -> str:
    """A typed file's text, from any of the encodings that editors and spreadsheets save."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=encodings, threshold=10).best()
    if text is None:
        raise FoveateError(f"{path}: not a text file; save it as UTF-8 text")
    return str(text)

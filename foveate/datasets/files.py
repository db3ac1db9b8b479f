"""Finding files, and naming items after them."""

import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from foveate.errors import FoveateError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
MAP_SUFFIXES = (*IMAGE_SUFFIXES, ".npy", ".pfm")

_MAX_DEPTH = 32


def find_files(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files under a folder by item name: the path within the folder, without its extension.

    Hidden files and folders are passed over. Names come in natural order, so `2` is before `10`.
    """
    if not folder.is_dir():
        raise FoveateError(f"{folder}: no such folder")
    found: dict[str, Path] = {}

    def visit(directory: Path, prefix: str, ancestors: tuple[Path, ...]) -> None:
        if (real := directory.resolve()) in ancestors:
            return  # a link back up the tree
        if len(ancestors) > _MAX_DEPTH:
            raise FoveateError(f"{directory}: folders nest more than {_MAX_DEPTH} deep")
        with os.scandir(directory) as entries:
            visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
        for entry in visible:
            stem, dot, suffix = entry.name.rpartition(".")
            if entry.is_dir():
                visit(directory / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
            elif dot + suffix.lower() in suffixes:
                name, path = unicodedata.normalize("NFC", prefix + stem), directory / entry.name
                if any("\ud800" <= letter <= "\udfff" for letter in name):
                    raise FoveateError(f"{str(path)!a}: the file's name is not valid Unicode; rename it")
                if found.setdefault(name, path) != path:
                    raise FoveateError(f"{path}: names the same item as {found[name]}; rename or remove one")

    visit(folder.absolute(), "", ())
    if not found:
        raise FoveateError(f"{folder}: holds no files of type {', '.join(suffixes)}")
    return dict(sorted(found.items(), key=lambda entry: (natural_key(entry[0]), entry[0])))


def subfolder(folder: Path, name: str) -> Path | None:
    """Whatever its letter case."""
    inside = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((each for each in inside if each.name.lower() == name.lower() and each.is_dir()), None)


def natural_key(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def stem(path: Path) -> str:
    """A file's name without its extension, which may be a double one such as `.asc.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem

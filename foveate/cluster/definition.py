"""A sweep as the user wrote it."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from foveate.chunks.parameters import Several, invalid
from foveate.errors import FoveateError, located, respelt
from foveate.text import read_text

MAX_STEPS = 100


class Definition(BaseModel):
    """The keys of a sweep file. Its paths are relative to `folder`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    store: Annotated[str, BeforeValidator(lambda path: str(path) if isinstance(path, PathLike) else path)] = (
        ""
    )
    title: str
    split: Several[str] = []
    items: Several[str] = []
    operators: Several[Path] = []
    rank_by: str | None = None
    ceiling: bool = False
    steps: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_STEPS)]
    folder: Path = Path()

    @classmethod
    def read(cls, source: str | PathLike[str] | Mapping[str, Any]) -> "Definition":
        """From a TOML file, or from a mapping with the same keys."""
        if isinstance(source, Mapping):
            return cls.parse(source, Path())
        path = Path(source)
        keys = read_toml(path)
        with located(path):
            return cls.parse(keys, path.parent, path.stem)

    @classmethod
    def parse(cls, keys: Mapping[str, Any], folder: Path, title: str = "Sweep") -> "Definition":
        known = [name for name in cls.model_fields if name != "folder"]
        try:
            return cls.model_validate({"title": title, **respelt("key", keys, known), "folder": folder})
        except ValidationError as error:
            raise invalid(error) from None

    def resolve(self, path: str | Path) -> str:
        return resolved(self.folder, path)


def resolved(folder: Path, path: str | Path) -> str:
    return str(path) if "://" in str(path) else str(folder / Path(path).expanduser())


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads("\n".join(text.splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise FoveateError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise FoveateError(f"{path}: its lists nest too deep") from None

"""What an importer finds in its source."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from foveate.chunks.variables import Array


@dataclass(frozen=True)
class Listing:
    """The image files by item name, and what else is known about them.

    `fixations` holds the columns of the store, in its conventions, and `item`: positions among `images`.
    """

    images: Mapping[str, Path]
    splits: Mapping[str, str] | None = None
    fixations: Mapping[str, Array] | None = None
    credit: str = ""
    pixels_per_degree: float | None = None

"""What an importer finds in its source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from foveate.chunks.variables import Array
from foveate.datasets.images import Entry


@dataclass(frozen=True)
class Listing:
    """The image files by item name, and what else is known about them.

    Parameters
    ----------
    fixations
        The columns of the store, in its conventions, and `item`: positions among `images`.
    layers, cameras
        Further variables, each by item name. An item need not have them all.
    clips
        The clip of each item that is a frame. Its frames come in order.
    roles
        Where there are several views, the variable that stands for `image`, `left` and so on.
    """

    images: Mapping[str, Entry]
    splits: Mapping[str, str] | None = None
    fixations: Mapping[str, Array] | None = None
    credit: str = ""
    pixels_per_degree: float | None = None
    layers: Mapping[str, Mapping[str, Entry]] = field(default_factory=dict)
    cameras: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    clips: Mapping[str, str] = field(default_factory=dict)

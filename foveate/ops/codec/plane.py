"""What every codec is given, and what it must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from annotated_types import doc

from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import Coder

Seeds = Annotated[Literal["grid", "quadtree"], doc("Where edge puts its seed values.")]
Reconstruction = Annotated[Literal["interpolation", "diffusion"], doc("How edge fills in between.")]


@dataclass(frozen=True)
class Plane:
    """Whole numbers of 8 or 16 bits, from `low` to `high`. A decoder's `values` give only the shape and type.

    Where `known` is false, the values continue their surroundings and need not be kept.
    """

    values: Array
    low: int
    high: int
    known: Array | None = None

    @property
    def coarseness(self) -> float:
        """How many of its levels make one of an 8-bit map with the same range.

        Qualities are relative to that.
        """
        return max(1, (self.high - self.low) / 255)


@dataclass(frozen=True)
class Request:
    """The encoder's settings. Those of `edge` are stored in its stream."""

    quality: float
    seeds: Seeds = "grid"
    reconstruction: Reconstruction = "interpolation"

    def price(self, plane: Plane) -> float:
        """The squared error that one bit is worth."""
        return 2 ** ((86 - self.quality) / 6) * plane.coarseness**2


class Codec(NamedTuple):
    """Foveate's codecs write to the arithmetic coder, and the anchors return another library's bytes.

    `exact` is the codec that serves at quality 100, if that is lossless.
    """

    encode: Callable[[Coder, Plane, Request], bytes]
    decode: Callable[[Coder, Plane, bytes], Array]
    exact: "Codec | None" = None

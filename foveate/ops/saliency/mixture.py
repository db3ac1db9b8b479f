"""The time-dependent model of Gautier (2012): feature maps mixed with weights for each fixation rank."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from annotated_types import Ge, Interval, MinLen
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from foveate.chunks.location import Address, Location
from foveate.chunks.operator import operator
from foveate.chunks.parameters import checker, invalid
from foveate.chunks.variables import KNOWN, Array, Shape, Variable, size_text
from foveate.errors import FoveateError, located, some, unknown
from foveate.ops.saliency.features import Metres, background, foreground
from foveate.ops.saliency.priors import center_profile

FORMAT_VERSION = 1
FILE = "mixture.json"

# The features that need no map of the user's.
Standard = Literal["center", "foreground", "background", "uniform"]
OF_DEPTH = ("foreground", "background")
Rank = Annotated[int, Ge(1)]
Width = Annotated[float, Ge(0.01)]


class Course(BaseModel):
    """One viewing condition. `weights[n]` holds from the rank `ranks[n]` up to the next one listed."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    center_width: Width
    center_height: Width
    ranks: Annotated[list[Rank], MinLen(1)]
    weights: list[list[Annotated[float, Interval(ge=0, le=1)]]]

    def stage(self, rank: Any) -> Any:
        """The row of `weights` for a rank, or for each of many."""
        return np.maximum(np.searchsorted(self.ranks, rank, "right") - 1, 0)


class Mixture(BaseModel):
    """A fitted model. Its features are `maps`, which the user supplies, and then `standard`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    foveate: Literal["mixture"] = "mixture"
    format_version: int = FORMAT_VERSION
    maps: list[str]
    standard: list[Standard]
    threshold: Metres | None = None
    conditions: Annotated[dict[str, Course], MinLen(1)]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for each in self.conditions.values():
            if len(each.weights) != len(each.ranks) or each.ranks != sorted(set(each.ranks)):
                raise ValueError("ranks must ascend, and have a row of weights each")
            if any(len(row) != len(self.features) or abs(sum(row) - 1) > 0.01 for row in each.weights):
                raise ValueError("each row must have a weight for each feature, summing to 1")
        return self

    @property
    def features(self) -> list[str]:
        return [*self.maps, *self.standard]

    def course(self, condition: str | None = None) -> Course:
        if condition is None and len(self.conditions) > 1:
            raise FoveateError(f"the model has the conditions {some(list(self.conditions), 8)}; name one")
        if condition is not None and condition not in self.conditions:
            raise unknown("condition", condition, self.conditions)
        return self.conditions[next(iter(self.conditions)) if condition is None else condition]

    def weights(self, rank: int, condition: str | None = None) -> dict[str, float]:
        """Each feature's weight. A rank that had no fixations takes those of the ranks before it."""
        course = self.course(condition)
        return dict(
            zip(self.features, course.weights[course.stage(checker("rank", Rank)(rank))], strict=True)
        )

    def predict(
        self, *maps: Array, depth: Array | None = None, rank: int = 1, condition: str | None = None
    ) -> Array:
        """The density of the fixation at a rank, summing to 1. Give the maps in the order of `self.maps`."""
        if len(maps) != len(self.maps):
            raise FoveateError(f"the model takes the maps {', '.join(self.maps)}, and got {len(maps)}")
        if depth is None and set(self.standard) & set(OF_DEPTH):
            raise FoveateError("the model was fitted with depth, and needs it; NaN marks what is unknown")
        planes = [
            Variable(f"the map {name!r}").check(each) for name, each in zip(self.maps, maps, strict=True)
        ]
        depth = None if depth is None else KNOWN["depth"].check(depth)
        if len(shapes := {plane.shape for plane in [*planes, depth] if plane is not None}) != 1:
            raise FoveateError(f"the inputs differ in size: {', '.join(map(size_text, sorted(shapes)))}")
        weights = list(self.weights(rank, condition).values())
        density = mixed(self.stack(planes, depth, shapes.pop(), condition), weights)
        return density / np.float32(density.sum(dtype=np.float64))

    def stack(self, maps: Sequence[Array], depth: Array | None, shape: Shape, condition: str | None) -> Array:
        """Every feature, as `(feature, y, x)` with a mean of 1 each."""
        course = self.course(condition)
        profiles = map(center_profile, shape, (course.center_height, course.center_width))
        planes = dict(
            scene_features(dict(zip(self.maps, maps, strict=True)), depth, self.standard, self.threshold)
        )
        planes["center"] = np.outer(*(profile / profile.mean() for profile in profiles))
        return np.stack([planes.get(name, np.ones(shape, np.float32)) for name in self.features])

    def save(self, file: Address) -> None:
        Location.of(file).write(self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, file: str | PathLike[str]) -> "Mixture":
        """From a saved file, or from the folder that `foveate train mixture` wrote."""
        location = Location.of(file)
        location = location / FILE if (location / FILE).exists() else location
        with located(location):
            if not location.fs.isfile(location.path):
                raise FoveateError(f"no such file; `foveate train mixture` writes {FILE}")
            return _parsed(location.read())


class _Versioned(BaseModel):
    format_version: int


def _parsed(text: bytes) -> Mixture:
    try:
        if (version := _Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise FoveateError(f"format version {version} needs a newer Foveate")
        return Mixture.model_validate_json(text)
    except ValidationError as error:
        raise FoveateError(f"not a saved mixture: {invalid(error)}") from None


def relative(plane: Array) -> Array:
    """A map as a density over the uniform one. As in the scores, negative values are shifted up to 0."""
    lifted = plane.astype(np.float64) - min(float(plane.min()), 0)
    return (lifted / mean).astype(np.float32) if (mean := lifted.mean()) else np.ones(plane.shape, np.float32)


def scene_features(
    maps: Mapping[str, Array], depth: Array | None, standard: Sequence[str], threshold: float | None
) -> Iterator[tuple[str, Array]]:
    """The features that depend on the scene. An item without depth has no foreground or background."""
    for name, plane in maps.items():
        yield name, relative(plane)
    for feature in (foreground, background):
        if feature.name in standard and depth is not None:
            yield feature.name, relative(feature(depth, threshold=threshold))


def mixed(stack: Array, weights: Sequence[float] | Array) -> Array:
    return np.einsum("k,kyx->yx", np.asarray(weights, np.float32), stack)


@operator(output="saliency")
def mixture(
    saliency: Array,
    depth: Array | None = None,
    second: Array | None = None,
    third: Array | None = None,
    *,
    model: Path,
    rank: Rank = 1,
    condition: str | None = None,
) -> Array:
    """The density that a fitted time-dependent mixture predicts for one fixation rank.

    `saliency`, `second` and `third` are the maps that it was fitted on, in that order.

    Parameters
    ----------
    model
        The mixture.json that `foveate train mixture` wrote.
    rank
        The fixation's place in the scanpath, from 1.
    condition
        The viewing condition, if the model has several.
    """
    maps = (plane for plane in (saliency, second, third) if plane is not None)
    return Mixture.load(model).predict(*maps, depth=depth, rank=rank, condition=condition)

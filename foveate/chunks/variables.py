"""What operators read and write: each variable declared once, with the check that its values pass."""

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from foveate.errors import FoveateError, unknown

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = tuple[Array, Array]
Shape: TypeAlias = tuple[int, int]
Kind: TypeAlias = Literal["image", "map", "field", "stack", "score", "fixation", "shape", "camera", "any"]

MAX_PIXELS = 2**30
FACE_NAMES = ("front", "right", "back", "left", "up", "down")


@dataclass(frozen=True)
class Variable:
    """A named value that each item has.

    Parameters
    ----------
    kind
        `image` is `(y, x)` or `(y, x, 3)`; `map` is `(y, x)`; `field` is `(y, x, 2)`; `stack` is
        `(layer, y, x)`; `score` is one number; `fixation` is one
        number per fixation; `shape` is `(height, width)`; `camera` is a 3x4 projection matrix; `any` is taken
        as it is stored.
    dtype
        The type that an operator's image or map is given. `input` is that of its first input.
    faces
        The image may be a column of a cube's faces, which on NumPy arrays is `(6, y, x[, 3])`.
    """

    name: str
    kind: Kind = "map"
    meaning: str = ""
    dtype: str = "float32"
    lower_is_better: bool = False
    faces: bool = False

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise unknown("kind of variable", self.kind, get_args(Kind))

    @property
    def has_unknowns(self) -> bool:
        """Flow, depth and disparity, under names such as `left_disparity` too, are NaN where unknown."""
        return self.kind == "field" or (
            self.kind == "map" and self.is_named("depth", "disparity", "truth", "diameter")
        )

    def is_named(self, *words: str) -> bool:
        return not set(words).isdisjoint(self.name.split("_"))

    @property
    def channels(self) -> tuple[int, ...]:
        """Its size in a store past y and x."""
        return {"image": (3,), "field": (2,)}.get(self.kind, ())

    @property
    def is_raster(self) -> bool:
        return self.kind in ("image", "map", "field")

    def check(self, value: Any) -> Any:
        """Return the value in the form that operators take, or say what is wrong with it."""
        if self.kind == "shape":
            return _checked_shape(value)
        if self.kind == "stack" and isinstance(value, list | tuple) and len(set(map(np.shape, value))) > 1:
            raise FoveateError(f"the layers of {self.name} differ in size")
        array = np.asarray(value)
        if self.kind == "any":
            return array
        if array.dtype.kind not in "biuf":
            raise FoveateError(f"{self.name} must hold real numbers, not {array.dtype}")
        if self.kind == "score":
            if array.ndim:
                raise FoveateError(f"{self.name} must be one number, not an array of shape {array.shape}")
            return float(array)
        if self.kind == "camera":
            return self._checked_camera(array.astype(np.float64))
        if self.kind == "fixation":
            if array.ndim > 1:
                raise FoveateError(f"{self.name} must be a flat list, not an array of shape {array.shape}")
            return np.ascontiguousarray(array, np.float64)
        if (
            self.faces
            and len(np.atleast_1d(array)) == 6
            and (array.ndim == 4 or (array.ndim == 3 and array.shape[2] > 4))
        ):
            if array.shape[1] != array.shape[2]:
                raise FoveateError(f"{self.name} must be square, not {size_text(array.shape[1:])}")
            array = array.reshape(-1, *array.shape[2:])
        return self._checked_stack(array) if self.kind == "stack" else self._checked_raster(array)

    def _checked_stack(self, array: Array) -> Array:
        if array.ndim not in (2, 3) or not array.size:
            raise FoveateError(f"{self.name} must have the shape (layer, y, x) or (y, x), not {array.shape}")
        return np.stack([self._checked_raster(layer) for layer in array.reshape(-1, *array.shape[-2:])])

    def _checked_camera(self, matrix: Array) -> Array:
        if matrix.shape != (3, 4) or not np.isfinite(matrix).all():
            raise FoveateError(
                f"{self.name} must be a finite 3x4 matrix K [R | t], not one of shape {matrix.shape}"
            )
        if np.linalg.cond(matrix[:, :3]) > 1e9:
            raise FoveateError(f"{self.name} is singular: its focal length is 0, or its rotation is not one")
        return matrix

    def _checked_raster(self, array: Array) -> Array:
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        if self.kind == "image" and array.ndim == 3 and array.shape[2] == 4:
            array = array[..., :3]
        grey = array.ndim == 2 and self.kind != "field"
        if array.size == 0 or not (grey or (array.ndim == 3 and array.shape[2:] == self.channels)):
            wanted = {"image": "(y, x) or (y, x, 3)", "field": "(y, x, 2)"}.get(self.kind, "(y, x)")
            raise FoveateError(f"{self.name} must have the shape {wanted}, not {array.shape}")
        if array.dtype.kind == "f" and not (
            (valid := ~np.isinf(array) if self.has_unknowns else np.isfinite(array)).all()
        ):
            place = np.unravel_index(np.argmin(valid), array.shape)
            found = "NaN" if np.isnan(array[place]) else "infinity"
            raise FoveateError(f"{self.name} has {found} at x={place[1]}, y={place[0]}")
        return np.ascontiguousarray(array, computable(array.dtype))


def computable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that numba, OpenCV and Zarr all handle."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype.newbyteorder("=")


def _checked_shape(value: Any) -> Shape:
    array = np.asarray(value)
    sides = array.shape[:2] if array.ndim >= 2 else tuple(array.reshape(-1).tolist()[:2])
    if len(sides) != 2 or not all(isinstance(side, int) and side > 0 for side in sides):
        raise FoveateError(f"shape must be an image or a positive (height, width), not {sides}")
    check_size(*sides)
    return sides[0], sides[1]


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise FoveateError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels an image")


def read_only(array: Array) -> Array:
    """A view that cannot be written. Kernels get such views alone, so each compiles once, not twice."""
    view = array.view()
    view.flags.writeable = False
    return view


def blanks(count: int | tuple[int, ...], dtype: Any) -> Array:
    """What a column holds for an item without a value: NaN, empty text or 0."""
    return np.full(count, {"f": np.nan, "O": "", "T": "", "U": ""}.get(np.dtype(dtype).kind, 0), dtype)


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


# What a view named NAME has beside it, as NAME_depth and so on.
OF_A_VIEW: dict[str, Kind] = {"depth": "map", "disparity": "map", "camera": "camera"}

# The dimensions of each kind of variable in a store.
DIMS: dict[Kind, tuple[str, ...]] = {
    "score": ("item",),
    "map": ("item", "y", "x"),
    "image": ("item", "y", "x", "channel"),
    "field": ("item", "y", "x", "component"),
    "camera": ("item", "image_axis", "world_axis"),
}

KNOWN = {
    variable.name: variable
    for variable in (
        Variable("image", "image", "the stimulus, RGB or grey"),
        Variable("picture", "image", "any image or map"),
        Variable("saliency", "map", "a model's prediction of where people look"),
        Variable("density", "map", "where people did look, as a probability per pixel"),
        Variable("baseline", "map", "the prediction that information gain is measured from"),
        *(Variable(name, "map", "a further feature of a mixture") for name in ("second", "third")),
        Variable("others", "map", "the count of all other items' fixations at each pixel"),
        Variable("depth", "map", "distance in metres, NaN where unknown"),
        Variable("disparity", "map", "pixels of shift over the whole baseline, NaN where unknown"),
        Variable("camera", "camera", "the image's projection matrix"),
        Variable("target", "camera", "the new view's projection matrix"),
        Variable("reference", "image", "the true image"),
        Variable("mask", "map", "the pixels in question are not 0"),
        *(Variable(side, "image", f"the {side} view") for side in ("left", "right")),
        *(
            Variable(f"{side}_{name}", kind, f"the {side} view's {name}")
            for side in ("left", "right")
            for name, kind in OF_A_VIEW.items()
        ),
        Variable("labels", "map", "a number for each region", "int32"),
        Variable("boundary", "map", "how surely each pixel is on a boundary, within 0..1"),
        Variable("hierarchy", "field", "the level at which a pixel joins its right and its lower neighbour"),
        Variable("energy", "map", "the strength of edges"),
        Variable("affinity", "any", "how alike each two regions are, in the order of their labels"),
        Variable("panorama", "image", "longitude across and latitude down, twice as wide as high"),
        Variable("faces", "image", "a cube's six faces", faces=True),
        Variable("frame", "image", "a frame of a clip"),
        Variable("next_frame", "image", "the frame after it"),
        Variable("flow", "field", "(u, v): the pixels by which each moves right and down to the next frame"),
        Variable("true_flow", "field", "the true flow, NaN where unknown"),
        Variable("objects", "map", "what moves of itself is not 0", "uint8"),
        Variable("true_objects", "map", "a number for each true object, and 0 elsewhere"),
        Variable("detections", "any", "the faces that were found, as records"),
        Variable("true_faces", "stack", "a number for each true face, and 0 elsewhere"),
        Variable("predicted_depth", "map", "a method's estimate of the distance in metres"),
        Variable("depth_variance", "map", "its variance in square metres"),
        Variable("truth", "map", "the true distance in metres, NaN where unknown"),
        Variable("truths", "stack", "each person's boundaries"),
        Variable("segmentations", "stack", "each person's regions"),
        Variable("pixels_per_degree", "score", "the item's pixels in one degree of visual angle"),
        Variable("shape", "shape", "the item's (height, width)"),
        Variable("x", "fixation", "fixations' columns; pixel i covers [i, i + 1)"),
        Variable("y", "fixation", "fixations' rows"),
        Variable("observer", "any", "who made each fixation"),
        Variable("condition", "any", "the viewing condition of each fixation, such as 2D or 3D"),
        Variable("rank", "fixation", "each fixation's place in its observer's scanpath, from 1"),
        Variable("duration", "fixation", "fixations' lengths in milliseconds"),
    )
}

# What importers record about each item, as columns beside its size. NaN is "not known".
FACTS = ("pixels_per_degree",)

# What `picture` stands for when no step has made one and none is named, in order of preference.
PICTURES = ("saliency", "image")
# The same for the `image` that is inpainted, or scored against a reference.
RESULTS = ("inpainted", "view", "image")

_RESERVED = re.compile(
    r"item(_index)?|height|width|split|channel|component|(image|world)_axis|file_stamp|clip|frame_number"
    r"|fixations?(_.*)?|.*_(digest|native)"
    r"|picture|others|shape|x|y|observer|condition|rank|duration|pixels_per_degree"
)


def check_name(name: str) -> None:
    """Refuse a name that cannot be a variable of a store."""
    if not re.fullmatch(r"[^\W_][\w-]{0,99}", name):
        raise FoveateError(f"{name!r} cannot name a variable: use letters, digits, _ and -")
    if _RESERVED.fullmatch(name.lower()):
        raise FoveateError(f"{name!r} cannot name a variable: the store uses that name itself")

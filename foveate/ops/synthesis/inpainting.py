"""Filling holes: the published exemplar methods as settings of one engine, and a smooth fill."""

from typing import Annotated, Any, Literal, get_args

import numpy as np
from annotated_types import Ge, Interval, doc

from foveate.chunks.jit import f32
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.filters.levels import as_rgb, full_scale, like
from foveate.ops.synthesis.exemplar import fill_from_exemplars
from foveate.ops.synthesis.filling import continued_background, fill_smoothly, guess_unknown
from foveate.ops.synthesis.priority import Rules

Method = Literal["smooth", "criminisi", "daribo", "jantet", "gautier"]
Side = Literal["any", "left", "right", "background"]
Patch = Annotated[int, Interval(ge=1, le=32)]
Window = Annotated[int, Interval(ge=1, le=4096), doc("How many pixels away patches are searched for.")]

# Disparities this far apart are of two surfaces.
TOLERANCE = 2.5

_CRIMINISI = {
    "neighbours": 1,
    "share": 0.0,
    "depth_weight": 0.0,
    "tensor": False,
    "level": False,
    "full_depth": False,
}
_METHODS: dict[str, dict[str, Any]] = {
    "criminisi": _CRIMINISI,
    "daribo": _CRIMINISI | {"depth_weight": 1.0, "level": True},
    "jantet": _CRIMINISI | {"depth_weight": 1.0, "level": True, "full_depth": True},
    "gautier": _CRIMINISI | {"depth_weight": 3.0, "tensor": True, "neighbours": 5, "share": 0.01},
}


def fill(
    colours: Array,
    holes: Array,
    nearness: Array,
    white: float,
    tolerance: float,
    method: Method,
    side: Side,
    **settings: Any,
) -> None:
    """Fill the holes of float32 RGB in place. `nearness` is known everywhere."""
    if not holes.any():
        return
    if white != 255:
        colours *= 255 / white
    if method == "smooth":
        fill_smoothly(colours, holes, nearness, tolerance)
    else:
        # The papers weigh depth maps of 8 bits against colour.
        span = float(np.ptp(nearness))
        gain = 255 / span if span > 1e-3 * tolerance else 0.0
        rules: dict[str, Any] = (
            _METHODS[method]
            | ({"full_depth": True} if side == "background" else {})
            | settings
            | ({} if gain else {"depth_weight": 0.0})
        )
        chosen = Rules(**rules, side=get_args(Side).index(side), step=2 * float(tolerance) * gain)
        fill_from_exemplars(colours, holes, (nearness - nearness.min()) * f32(gain), chosen)
    if white != 255:
        colours *= white / 255


@operator(output=Variable("inpainted", "image", "the image with its holes filled", "input"))
def inpaint(
    image: Array,
    mask: Array,
    disparity: Array | None = None,
    *,
    method: Method = "gautier",
    patch: Patch = 4,
    window: Window = 30,
    side: Side | None = None,
    neighbours: Annotated[int, Interval(ge=1, le=100)] | None = None,
    percentile: Annotated[float, Interval(ge=0, le=100)] | None = None,
    depth_weight: Annotated[float, Ge(0)] | None = None,
    full_depth: bool | None = None,
) -> Array:
    """Fill the masked pixels of any image, guided by disparity if there is one.

    Parameters
    ----------
    method
        criminisi, daribo, jantet or gautier copy patches. smooth carries the surrounding colours and edges
        in.
    patch
        The patches' radius in pixels.
    side
        The side of a hole to start from. By default background for gautier, and any for the others.
    neighbours
        How many best matches are combined. By default 5 for gautier, and otherwise 1.
    percentile
        The per cent of the front that is filled before priorities are renewed. By default 1 for gautier.
    depth_weight
        Of depth against each colour in matching. By default 3 for gautier, 1 for daribo and jantet.
    full_depth
        Match the depth inside the hole too, as jantet and the side background do.
    """
    if (holes := mask != 0).all():
        raise FoveateError("the mask covers everything, so there is nothing to fill it from")
    if disparity is None and (method in ("daribo", "jantet") or depth_weight or full_depth):
        raise FoveateError(f"{method} with these settings needs a disparity")
    rgb, white = as_rgb(image), full_scale(image[~holes])
    nearness = (
        np.zeros(holes.shape, np.float32) if disparity is None else _behind(disparity, holes, rgb, white)
    )
    given = {
        "neighbours": neighbours,
        "share": percentile and percentile / 100,
        "depth_weight": depth_weight,
        "full_depth": full_depth,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    colours, side = rgb.astype(np.float32), side or ("background" if method == "gautier" else "any")
    fill(colours, holes, nearness, white, TOLERANCE, method, side, patch=patch, window=window, **settings)
    filled = image.copy()
    filled[holes] = like(colours, image)[holes]
    return filled


def _behind(disparity: Array, holes: Array, rgb: Array, white: float) -> Array:
    """The disparity with the holes at the background's.

    Under the mask it may be that of an object to remove.
    """
    around = guess_unknown(np.where(holes, np.nan, disparity), rgb, TOLERANCE, white)
    continued = continued_background(np.where(holes, np.nan, around))
    return np.fmin(continued, disparity, dtype=np.float32)

"""What the quality scores assume of a reference, an image and a mask."""

from typing import Annotated

import numpy as np
from annotated_types import Gt, doc

from foveate.chunks.variables import Array, read_only, size_text
from foveate.errors import FoveateError
from foveate.ops.filters.levels import full_scale, luma

Peak = Annotated[
    Annotated[float, Gt(0)] | None,
    doc("White: by default 255 for 8 bits, 65535 for 16, and 1 or 255 for floats."),
]


def peak_of(reference: Array, image: Array, given: float | None) -> float:
    """The value of white, which both must share."""
    if given:
        return given
    types = {each.dtype.name for each in (reference, image)}
    whole = [{"uint8": 255, "uint16": 65535}[name] for name in types & {"uint8", "uint16"}]
    if len(types) == 1 and whole:
        return whole[0]
    scales = [full_scale(each) for each in (reference, image) if each.any()] or [1]
    if len(whole) > 1 or (whole and min(scales) == 1 < max(scales)):
        raise FoveateError(
            f"the reference is {reference.dtype} and the image {image.dtype}, on another scale"
        )
    return whole[0] if whole else scales[0]


def comparable(reference: Array, image: Array, grey: bool) -> tuple[Array, Array]:
    """Both in one of the two types that kernels are compiled for."""
    if grey:
        reference, image = luma(reference), luma(image)
    if reference.ndim != image.ndim:
        raise FoveateError("one of the reference and the image is grey, and the other in colour; set grey")
    dtype = np.uint8 if reference.dtype == image.dtype == np.uint8 else np.float32
    return read_only(reference.astype(dtype, copy=False)), read_only(image.astype(dtype, copy=False))


def weights_of(mask: Array | None) -> Array | None:
    return None if mask is None else (mask != 0).astype(np.float32)


def require_side(image: Array, least: int) -> None:
    if min(image.shape[:2]) < least:
        raise FoveateError(f"needs at least {least}x{least} pixels, not {size_text(image.shape)}")

"""Foveate's codec: contours between pixels, and smooth surfaces that they cut apart."""

import numpy as np

from foveate.chunks.variables import Array
from foveate.ops.codec.chains import code_cracks, cracks_between, outline_of
from foveate.ops.codec.entropy import Coder, code_settings, corrupt, exhausted
from foveate.ops.codec.fitting import fitted_codes
from foveate.ops.codec.lossless import code_exactly
from foveate.ops.codec.mesh import FRACTION, Mesh, cut_mesh
from foveate.ops.codec.outlines import chosen_cracks, jumps, straightened
from foveate.ops.codec.plane import Codec, Plane, Request
from foveate.ops.codec.surfaces import Quantiser, code_surfaces, quantisers, rendered


def _encode(coder: Coder, plane: Plane, request: Request) -> bytes:
    price, depth = request.price(plane), plane.values.astype(np.int32)
    strong = 1.5 * plane.coarseness + 0.45 * np.sqrt(price)
    cracks = chosen_cracks(
        jumps(straightened(depth, strong, price)), strong, max(0.35 * strong, 1.5 * plane.coarseness)
    )
    known = np.ones(depth.shape, bool) if plane.known is None else plane.known
    if plane.known is not None:
        cracks &= cracks_between(known[:, 1:] & known[:, :-1], known[1:] & known[:-1])
    # Finer cells pay only when bits are cheap, and take longer to decode.
    shift = 3 if request.quality < 72 else 2 if request.quality < 88 else 1
    mesh, steps = _frame(coder, plane, cracks, shift, int(5 * np.sqrt(price) * 2**FRACTION))
    code_surfaces(coder, mesh, steps, fitted_codes(mesh, steps, depth, known, price))
    return b""


def _decode(coder: Coder, plane: Plane, _: bytes) -> Array:
    mesh, steps = _frame(coder, plane, np.zeros(np.add(plane.values.shape, 1), np.uint8), 1, 0)
    codes = [np.zeros(len(each.steps), np.int64) for each in steps]
    code_surfaces(coder, mesh, steps, codes)
    rendered(mesh, steps, codes, plane.high, plane.values)
    return plane.values


def _frame(coder: Coder, plane: Plane, cracks: Array, shift: int, step: int) -> tuple[Mesh, list[Quantiser]]:
    """Code the contours, and build what follows from them.

    The unknown pixels' outline is a contour for free.
    """
    finest, step = code_settings(coder, (shift - 1, 2), (step, 2**24))
    code_cracks(coder, cracks)
    if exhausted(coder):
        raise corrupt()
    mesh = cut_mesh(cracks if plane.known is None else cracks | outline_of(plane.known), finest + 1)
    return mesh, quantisers(mesh, step)


def _encode_exactly(coder: Coder, plane: Plane, _: Request) -> bytes:
    code_exactly(coder, plane.values)
    return b""


def _decode_exactly(coder: Coder, plane: Plane, _: bytes) -> Array:
    return code_exactly(coder, plane.values).astype(plane.values.dtype)


CONTOUR = Codec(_encode, _decode, Codec(_encode_exactly, _decode_exactly))

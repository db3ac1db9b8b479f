"""Four float32 values in one register, for kernels that work on a pixel's channels together.

numba vectorises along loops only, which is of no use where each pixel is fetched from a place of its own.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

intrinsic: Callable[..., Any] = extending.intrinsic  # callers do not pass its first argument

_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), 4)


class _QuadType(types.Type):
    def __init__(self) -> None:
        super().__init__("Quad")


_QUAD = _QuadType()
register_model(_QuadType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_quad(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _QUAD:
        return value
    first = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, kind, types.float32), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, 4)(None))


def _load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        vector = ir.VectorType(context.get_data_type(array.dtype), 4)
        values = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
        return values if array.dtype == types.float32 else builder.uitofp(values, _FLOATS)

    fits = array.layout == "C" and array.dtype in (types.uint8, types.uint16, types.float32)
    return (_QUAD(array, types.intp), generate) if fits else None


def _lanes(_: Any, quad: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [builder.extract_element(arguments[0], _INDEX(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, 4)(quad), generate


def _arithmetic(symbols: tuple[Any, Any], instruction: str) -> None:
    @intrinsic
    def compute(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            both = (_as_quad(context, builder, *each) for each in zip(arguments, signature.args, strict=True))
            return getattr(builder, instruction)(*both, flags=("contract",))

        return _QUAD(left, right), generate

    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return compute(left, right)

        return apply if _QUAD in (left, right) else None

    for symbol in symbols:
        overload(symbol)(implement)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")

# Quads add, subtract and multiply with each other and with numbers.
Quad = Any
# The four values from a flat index of a contiguous array. All four must exist.
load_quad: Callable[[Any, Any], Quad] = intrinsic(_load)
lanes: Callable[[Quad], tuple[float, float, float, float]] = intrinsic(_lanes)

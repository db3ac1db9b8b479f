"""Several float32 values in one register: a pixel's channels, or as many as the processor takes at once.

numba vectorises along loops only. That is of no use where each pixel is fetched from a place of its own, or
where sums must stay in registers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

intrinsic: Callable[..., Any] = extending.intrinsic  # callers do not pass its first argument

# The lanes of the widest register.
WIDE = 16 if get_host_cpu_features().get("avx512f") else 8

_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Vector{count}")
        self.count = count

    @property
    def floats(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.count)


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.floats))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: _VectorType) -> Any:
    if kind == vector:
        return value
    first = builder.insert_element(
        vector.floats(None), context.cast(builder, value, kind, types.float32), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


def _pointer(context: Any, builder: Any, array: Any, arguments: Any, count: int) -> Any:
    start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
    return builder.bitcast(start, ir.VectorType(context.get_data_type(array.dtype), count).as_pointer())


def _loader(vector: _VectorType) -> Any:
    def load(_: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = builder.load(_pointer(context, builder, array, arguments, vector.count), align=1)
            return values if array.dtype == types.float32 else builder.uitofp(values, vector.floats)

        fits = array.layout == "C" and array.dtype in (types.uint8, types.uint16, types.float32)
        return (vector(array, types.intp), generate) if fits else None

    return intrinsic(load)


def _store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, array, arguments, vector.count), align=1)
        return context.get_dummy_value()

    fits = array.layout == "C" and array.dtype == types.float32
    return (types.none(array, types.intp, vector), generate) if fits else None


def _where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (
            _spread(context, builder, *each, left) for each in zip(arguments, signature.args, strict=True)
        )
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return left(left, right, then, otherwise), generate


def _unary(name: str) -> Any:
    def compute(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(vector.floats, [vector.floats])
            return builder.call(
                get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f32"), arguments
            )

        return vector(vector), generate

    return intrinsic(compute)


def _lanes(_: Any, quad: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [builder.extract_element(arguments[0], _INDEX(lane)) for lane in range(quad.count)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, quad.count)(quad), generate


def _arithmetic(symbols: tuple[Any, Any], instruction: str) -> None:
    @intrinsic
    def compute(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _VectorType) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            both = (
                _spread(context, builder, *each, vector)
                for each in zip(arguments, signature.args, strict=True)
            )
            return getattr(builder, instruction)(*both, flags=("contract",))

        return vector(left, right), generate

    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return compute(left, right)

        return apply if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    for symbol in symbols:
        overload(symbol)(implement)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
_arithmetic((operator.truediv, operator.itruediv), "fdiv")

# Vectors add, subtract, multiply and divide with each other and with numbers.
Quad = Any
# The four values from a flat index of a contiguous array. All four must exist.
load_quad: Callable[[Any, Any], Quad] = _loader(_VectorType(4))
load_wide: Callable[[Any, Any], Any] = _loader(_VectorType(WIDE))
store: Callable[[Any, Any, Any], None] = intrinsic(_store)
lanes: Callable[[Quad], tuple[float, ...]] = intrinsic(_lanes)
# Lane by lane, the third where the first is less than the second, and else the fourth. The first is a vector.
where_less: Callable[[Any, Any, Any, Any], Any] = intrinsic(_where_less)
root: Callable[[Any], Any] = _unary("sqrt")
magnitude: Callable[[Any], Any] = _unary("fabs")

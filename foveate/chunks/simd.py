"""Several float32 values in one register: a pixel's channels, or as many as the processor takes at once.

numba vectorises along loops only. That is of no use where each pixel is fetched from a place of its own, or
where sums must stay in registers.
"""

import operator
from collections.abc import Callable, Iterable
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


def _copier(bits: int) -> Any:
    def copy(_: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = (
                _pointer(context, builder, source, arguments, 1),
                _pointer(context, builder, target, arguments[2:], 1),
            )
            read, written = (builder.bitcast(each, ir.IntType(bits).as_pointer()) for each in pointers)
            # The empty statement keeps a loop of these from becoming gathers, which are slower.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
            builder.store(builder.load(read, align=1), written, align=1)
            return context.get_dummy_value()

        return types.none(source, types.intp, target, types.intp), generate

    return intrinsic(copy)


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.bitcast(_pointer(context, builder, array, arguments, 1), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INDEX, _INDEX, _INDEX])
        builder.call(
            get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [place, *map(_INDEX, (0, 3, 1))]
        )
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


def _indices(values: Iterable[int]) -> Any:
    listed = list(values)
    return ir.VectorType(_INDEX, len(listed))(listed)


def _byte_of_words(_: Any, words: Any, at: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, words, arguments, WIDE), align=1)
        halves, place = (
            builder.bitcast(loaded, ir.VectorType(_INDEX, 2 * WIDE)),
            builder.trunc(arguments[2], _INDEX),
        )
        low, high = (
            builder.shuffle_vector(halves, halves, _indices(range(first, 2 * WIDE, 2))) for first in (0, 1)
        )
        half = builder.select(builder.icmp_signed("<", place, _INDEX(4)), low, high)
        shift = builder.insert_element(
            half, builder.shl(builder.and_(place, _INDEX(3)), _INDEX(3)), _INDEX(0)
        )
        shifted = builder.lshr(half, builder.shuffle_vector(shift, shift, _indices([0] * WIDE)))
        return builder.sitofp(builder.and_(shifted, _indices([255] * WIDE)), signature.return_type.floats)

    return (
        (_VectorType(WIDE)(words, types.intp, types.intp), generate) if words.dtype == types.uint64 else None
    )


def _store_bytes(_: Any, array: Any, at: Any, channels: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = _indices([0] * WIDE)
        for channel in range(len(channels)):
            whole = builder.fptosi(builder.extract_value(arguments[2], channel), packed.type)
            packed = builder.or_(packed, builder.shl(whole, _indices([8 * channel] * WIDE)))
        spread = builder.bitcast(packed, ir.VectorType(ir.IntType(8), 4 * WIDE))
        kept = builder.shuffle_vector(
            spread, spread, _indices(at for at in range(4 * WIDE) if at % 4 < len(channels))
        )
        builder.store(kept, _pointer(context, builder, array, arguments, WIDE * len(channels)), align=1)
        return context.get_dummy_value()

    return (types.none(array, types.intp, channels), generate) if array.dtype == types.uint8 else None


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
# Four or eight bytes, from a flat index of one array to a flat index of another.
copy_four: Callable[[Any, Any, Any, Any], None] = _copier(32)
copy_eight: Callable[[Any, Any, Any, Any], None] = _copier(64)
# One of the eight bytes in each of WIDE words.
load_byte_of_words: Callable[[Any, Any, Any], Any] = intrinsic(_byte_of_words)
# Interleave a tuple of vectors, within 0..255 and rounded down, as the channels of WIDE pixels.
store_bytes: Callable[[Any, Any, Any], None] = intrinsic(_store_bytes)
# Start to bring a flat index into the cache. It may lie outside the array.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)

"""Sixteen float32 values as one numba type, which LLVM maps onto whatever vectors the processor has.

numba vectorises only the simplest loops by itself. With this type, one pixel's arithmetic is written
once and runs on sixteen pixels, with the sums kept in registers. Numbers mix freely with lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numba.extending
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from bandwise.execution.compiling import compiled, part

WIDTH = 16
BLOCK = 8  # the side of the square that `transpose_block` turns
_FEATURES = numba.config.CPU_FEATURES or get_host_cpu_features()  # type: ignore[attr-defined]
# How many sums stay in registers beside a loop's other values. The registers of AVX-512 hold 32 values
# of sixteen lanes, and those of AVX2 or NEON hold 8.
HELD = 16 if "+avx512f" in _FEATURES else 5
Lanes = Any
Four = tuple[Lanes, Lanes, Lanes, Lanes]
Function = TypeVar("Function", bound=Callable[..., Any])

# Its declared type does not know that an intrinsic drops its first argument.
intrinsic: Any = numba.extending.intrinsic
_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # float32 has no fractions at this size
_INDEX = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INDEX, WIDTH)


def kernel(function: Function) -> Function:
    """Compile a loop that allocates nothing. Threads would otherwise fight over reference counts."""
    return compiled(error_model="numpy", _nrt=False)(function)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel into its callers."""
    return part(_nrt=False, forceinline=True)(function)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    single = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, kind, types.float32), _INDEX(0)
    )
    return builder.shuffle_vector(single, single, _INTEGERS(None))


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = _LANES) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair) for pair in zip(values, kinds, strict=True)))

    return result(*kinds), generate


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]), a, b)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)  # noqa: PLW0108


for _symbol, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(getattr(operator, _symbol), _instruction)
    _define_operator(getattr(operator, f"i{_symbol}"), _instruction)


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _lanewise(lambda builder, x: x, number)


@intrinsic
def zeros(_: Any, count: Any) -> Any:
    """A tuple of lanes, whose length is known when compiling."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [_FLOATS(None)] * count.literal_value)

    return types.UniTuple(_LANES, count.literal_value)(count), generate


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, else `otherwise`, which NaN also gives."""
    return _lanewise(
        lambda ir_, x, y, *picks: ir_.select(ir_.fcmp_ordered("<", x, y), *picks), a, b, then, otherwise
    )


@intrinsic
def if_equal(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _lanewise(
        lambda ir_, x, y, *picks: ir_.select(ir_.fcmp_ordered("==", x, y), *picks), a, b, then, otherwise
    )


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, x), a)


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, x: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{WIDTH}f32", _FLOATS.element(-0.0)
        return _call(builder, name, _FLOATS.element, zero, x, fastmath=["reassoc"])

    return _lanewise(emit, a, result=types.float32)


@intrinsic
def any_positive(_: Any, a: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", x, _FLOATS(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _lanewise(emit, a, result=types.boolean)


@intrinsic
def split_power_of_two(_: Any, a: Any) -> Any:
    """Positive values as a mantissa between √½ and √2, and an exponent."""

    def emit(builder: Any, x: Any) -> Any:
        bits, places = builder.bitcast(x, _INTEGERS), _INTEGERS([23] * WIDTH)
        exponent = builder.ashr(builder.sub(bits, _INTEGERS([0x3F3504F3] * WIDTH)), places)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, places)), _FLOATS)
        return cgutils.pack_array(builder, [mantissa, builder.sitofp(exponent, _FLOATS)])

    return _lanewise(emit, a, result=types.UniTuple(_LANES, 2))


@intrinsic
def _power_of_two(_: Any, rounded: Any) -> Any:
    """2 to the whole number that a sum with `_ROUNDER` holds in its last bits."""

    def emit(builder: Any, x: Any) -> Any:
        exponent = builder.add(builder.bitcast(x, _INTEGERS), _INTEGERS([127] * WIDTH))
        return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * WIDTH)), _FLOATS)

    return _lanewise(emit, rounded)


def _address(context: Any, builder: Any, kinds: Any, values: Any, count: int = WIDTH) -> tuple[Any, Any]:
    """A pointer to `count` elements from array[index] on, and their type. Nothing checks the bounds."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    vector = ir.VectorType(context.get_data_type(kinds[0].dtype), count)
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(pointer, vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The values from array[index] on, along the last axis."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, vector = _address(context, builder, signature.args, values)
        stored = builder.load(pointer, align=1, typ=vector)
        if array.dtype == types.float32:
            return stored
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(stored, _FLOATS)

    return _LANES(array, index), generate


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index, which costs as much as the arithmetic."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, vector = _address(context, builder, signature.args, values, 1)
        return builder.load(builder.bitcast(pointer, vector.element.as_pointer()), typ=vector.element)

    return array.dtype(array, index), generate


@intrinsic
def add_scaled(_: Any, sums: Any, x: Any, array: Any, index: Any) -> Any:
    """For a tuple of lanes: each sum, plus x times its own of the numbers from array[index] on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, vector = _address(context, builder, signature.args[2:], values[2:], 1)
        first, added = builder.bitcast(pointer, vector.element.as_pointer()), []
        for step, held in enumerate(cgutils.unpack_tuple(builder, values[0])):
            weight = builder.load(builder.gep(first, [_INDEX(step)]), typ=vector.element)
            product = builder.fmul(
                values[1], _spread(context, builder, weight, array.dtype), flags=["contract"]
            )
            added.append(builder.fadd(held, product, flags=["contract"]))
        return cgutils.pack_array(builder, added)

    return sums(sums, x, array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, vector = _address(context, builder, signature.args, values)
        builder.store(values[2] if vector == _FLOATS else builder.fptoui(values[2], vector), pointer, align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch array[index] into the second-level cache. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature.args, values)[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(2), _INDEX(1))

    return types.void(array, index), generate


@intrinsic
def transpose_block(_: Any, source: Any, corner: Any, target: Any) -> Any:
    """target[j, i] = source[i, j] for the square of `BLOCK` that starts at source[corner]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(which: int, first: Any, step: int, second: Any) -> tuple[Any, Any]:
            index = cgutils.pack_array(builder, [builder.add(first, first.type(step)), second])
            return _address(context, builder, (signature.args[which], corner), (values[which], index), BLOCK)

        i, j = cgutils.unpack_tuple(builder, values[1])
        places = [row(0, i, step, j) for step in range(BLOCK)]
        rows = [builder.load(pointer, align=1, typ=vector) for pointer, vector in places]
        half = BLOCK // 2
        zips = [
            ir.VectorType(_INDEX, BLOCK)([at + k // 2 + k % 2 * BLOCK for k in range(BLOCK)])
            for at in (0, half)
        ]
        for _round in range(BLOCK.bit_length() - 1):  # each perfect shuffle rotates the index by one bit
            rows = [
                builder.shuffle_vector(rows[k], rows[k + half], order) for k in range(half) for order in zips
            ]
        for step, turned in enumerate(rows):
            builder.store(turned, row(2, j, step, i)[0], align=1)

    return types.void(source, corner, target), generate


@inlined
def larger(a: Lanes, b: Lanes) -> Lanes:
    return if_less(b, a, a, b)


@inlined
def store_rows(array: Any, first: int, rows: tuple[Lanes, ...]) -> None:
    for index in range(len(rows)):
        store(array, (first + index, 0), rows[index])


@inlined
def sum_of_squares(four: Four) -> Lanes:
    a, b, c, d = four
    return (a * a + b * b) + (c * c + d * d)


@inlined
def log(x: Lanes) -> Lanes:
    mantissa, exponent = split_power_of_two(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = (((square * (2 / 9) + 2 / 7) * square + 2 / 5) * square + 2 / 3) * square + 2
    return series * ratio + exponent * _LOG_2


@inlined
def exp_of_negative(x: Lanes) -> Lanes:
    """To a few millionths of itself. It stops at exp(-80), since denormal numbers are slow."""
    x = larger(filled(-80), x)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    y = x - (rounded - _ROUNDER) * _LOG_2
    series = (((((y * (1 / 720) + 1 / 120) * y + 1 / 24) * y + 1 / 6) * y + 1 / 2) * y + 1) * y + 1
    return series * _power_of_two(rounded)

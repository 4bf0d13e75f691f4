"""LLVM intrinsics for kernels: bit scans, unaligned words, a vector compare and memcpy."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import boolean, types
from numba.core import cgutils
from numba.extending import intrinsic

from hordegrid.spatial.jit import Bytes, Column

_cgutils: Any = cgutils
_types: Any = types
_intrinsic: Any = intrinsic


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit the LLVM instructions that copy a scalar into every lane of a vector."""
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, lanes)(None))


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(boolean, True))

    return word(word), generate


def _highest_bit(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = builder.ctlz(values[0], context.get_constant(boolean, True))
        return builder.sub(zeros.type(word.bitwidth - 1), zeros)

    return word(word), generate


def _word_at(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), values[1].type.as_pointer())
        return builder.load(address, align=1)

    return (_types.int64(data, _types.int64), generate) if data.layout == "C" else None


def _put_word(typing_context: Any, data: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), values[2].type.as_pointer())
        builder.store(values[2], address, align=1)
        return context.get_dummy_value()

    signature = _types.none(data, _types.int64, _types.int64)
    return (signature, generate) if data.layout == "C" else None


def _matches_in_64(typing_context: Any, data: Any, at: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        kind = ir.VectorType(ir.IntType(8), 64)
        address = builder.bitcast(builder.gep(start, [values[1]]), kind.as_pointer())
        every = splat(builder, builder.trunc(values[2], kind.element), 64)
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), every)
        return builder.bitcast(equal, values[1].type)

    signature = _types.int64(data, _types.int64, _types.int64)
    return (signature, generate) if data.layout == "C" else None


def _copy_memory(typing_context: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, of = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        is_shorter = builder.icmp_signed("<", to.nitems, of.nitems)
        count = builder.select(is_shorter, to.nitems, of.nitems)
        _cgutils.raw_memcpy(builder, to.data, of.data, count, of.itemsize)
        return context.get_dummy_value()

    is_plain = target.layout == source.layout == "C" and target.dtype == source.dtype
    return (_types.none(target, source), generate) if is_plain else None


matches_in_64 = cast(Callable[[Bytes, int, int], int], _intrinsic(_matches_in_64))
"""`(data, at, byte)` returns a mask of which of 64 bytes equal `byte`. It checks no bounds."""
copy_memory = cast(Callable[[Column, Column], None], _intrinsic(_copy_memory))
"""`copy_memory(target, source)` copies as much as fits. The two must not overlap."""
lowest_bit = cast(Callable[[int], int], _intrinsic(_lowest_bit))
"""The index of the lowest set bit of a non-zero word, in one instruction."""
highest_bit = cast(Callable[[int], int], _intrinsic(_highest_bit))
word_at = cast(Callable[[Bytes, int], int], _intrinsic(_word_at))
"""`(data, at)` reads eight bytes as a little-endian number. It checks no bounds."""
put_word = cast(Callable[[Bytes, int, int], None], _intrinsic(_put_word))
"""`(data, at, word)` is the reverse."""

"""Machine words, for kernels."""

from collections.abc import Callable
from typing import Any, cast

from numba import boolean, types
from numba.extending import intrinsic

from hordegrid.spatial.jit import Bytes

_types: Any = types
_intrinsic: Any = intrinsic


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(boolean, True))

    return word(word), generate


def _word_at(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), values[1].type.as_pointer())
        return builder.load(address, align=1)

    return (_types.int64(data, _types.int64), generate) if data.layout == "C" else None


lowest_bit = cast(Callable[[int], int], _intrinsic(_lowest_bit))
"""The number of the lowest set bit of a word that is not zero: one instruction."""
word_at = cast(Callable[[Bytes, int], int], _intrinsic(_word_at))
"""Eight bytes as a little-endian number. The caller has checked that they are there."""

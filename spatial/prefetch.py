"""Ask for memory before it is needed, so that several cache misses are waited for at once."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_cgutils: Any = cgutils
_types: Any = types
_intrinsic: Any = intrinsic


@_intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` hints at a flat index. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        step = builder.extract_value(parts.strides, array.ndim - 1)
        offset = builder.mul(values[1], step)
        address = builder.gep(builder.bitcast(parts.data, _cgutils.voidptr_t), [offset])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_cgutils.voidptr_t, flag, flag, flag])
        hint = _cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, in_every_cache, as_data = flag(0), flag(3), flag(1)
        builder.call(hint, [address, for_reading, in_every_cache, as_data])
        return context.get_dummy_value()

    return _types.none(array, _types.int64), generate

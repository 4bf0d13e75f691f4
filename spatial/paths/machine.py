"""What the path kernels need of the compiler beyond `spatial.jit`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import boolean
from numba.extending import intrinsic

from hordegrid.spatial.jit import compile_with

_Function = TypeVar("_Function", bound=Callable[..., Any])


def threaded_kernel(function: _Function) -> _Function:
    """Compile a kernel that lets other Python threads run meanwhile."""
    return compile_with(function, _nrt=False, nogil=True)


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(boolean, True))

    return word(word), generate


lowest_bit = cast(Callable[[int], int], cast(Any, intrinsic)(_lowest_bit))
"""The number of the lowest set bit of a word that is not zero: one instruction."""

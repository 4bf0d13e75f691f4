"""The compile policy. Every kernel in hordegrid goes through `kernel`."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from hordegrid.spatial.jit.cache import cache_folder
from hordegrid.spatial.jit.cache_files import KernelCache

Bytes: TypeAlias = NDArray[np.uint8]
Column: TypeAlias = NDArray[Any]
"""A plain array whose elements a kernel treats as Python numbers."""
Records: TypeAlias = NDArray[Any]
"""A structured array. Kernels reach its fields as attributes, Python as keys."""
Record: TypeAlias = Any
"""One element of `Records`. It is a reference: a kernel that sets a field changes the array."""

# In a kernel `int(byte)` stays unsigned, and unsigned mixed with signed turns into a float.
int64 = cast(Callable[[Any], int], np.int64)
int32 = cast(Callable[[Any], int], np.int32)
uint64 = cast(Callable[[Any], int], np.uint64)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing.

    Without numba's reference counting, handing arrays to a helper is free and compiles are shorter.
    """
    return compile_with(function, _nrt=False)


def threaded_kernel(function: _Function) -> _Function:
    """Compile a kernel that lets other Python threads run meanwhile."""
    return compile_with(function, _nrt=False, nogil=True)


def helper(function: _Function) -> _Function:
    """Compile a kernel that only other kernels call: it needs no Python entry and no cache file."""
    return compile_with(function, cache=False, _nrt=False, no_cpython_wrapper=True)


def inline(function: _Function) -> _Function:
    """Compile a small helper that is always inlined into its callers."""
    return compile_with(
        function, cache=False, _nrt=False, no_cpython_wrapper=True, forceinline=True
    )


def spliced(function: _Function) -> _Function:
    """Paste a helper into its caller before either is compiled.

    Each level of calls has all below it optimised again, so this saves seconds above large code.
    """
    return compile_with(function, cache=False, _nrt=False, no_cpython_wrapper=True, inline="always")


def records(count: int, layout: np.dtype[Any]) -> Records:
    """Return `count` zeroed records."""
    return np.zeros(count, layout)


def layout(**fields: Any) -> np.dtype[Any]:
    """Return an aligned record layout: `layout(x="i4", key=("u1", 32))`."""
    return np.dtype(list(fields.items()), align=True)


def compile_with(function: _Function, cache: bool = True, **options: Any) -> _Function:
    """Compile with numba's own options, under the cache policy."""
    compile_ = cast(Any, numba.njit)(error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher = compile_(function)
    if cache:
        dispatcher._cache = KernelCache(function, cache_folder(function.__module__))
    return cast(_Function, dispatcher)

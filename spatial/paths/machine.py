"""What the path kernels need of the compiler beyond `spatial.jit`."""

from collections.abc import Callable
from typing import Any, TypeVar

from hordegrid.spatial.jit import compile_with

_Function = TypeVar("_Function", bound=Callable[..., Any])


def threaded_kernel(function: _Function) -> _Function:
    """Compile a kernel that lets other Python threads run meanwhile."""
    return compile_with(function, _nrt=False, nogil=True)

"""Fork and join: a kernel's rows are divided into one part for each thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

from numba import types

from hordegrid.spatial.jit import inline

MAX_THREADS = 64
PART_ALIGNMENT = 1024
MIN_PART_ROWS = 64 * PART_ALIGNMENT
"""Waking a thread takes as long as the cheapest kernel needs for about so many rows."""

_Result = TypeVar("_Result")
_types: Any = types
_save_thread = cast(Callable[[], int], _types.ExternalFunction("PyEval_SaveThread", _types.intp()))
_restore_thread = cast(
    Callable[[int], None], _types.ExternalFunction("PyEval_RestoreThread", _types.void(_types.intp))
)


class Part(NamedTuple):
    first: int
    end: int
    is_one_of_several: bool = False


class ThreadPool:
    """The calling thread counts as one. The others start when they are first needed."""

    def __init__(self, count: int = 1) -> None:
        if not (isinstance(count, int) and 1 <= count <= MAX_THREADS):
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {count!r}")
        self.count = count
        self._executor = ThreadPoolExecutor(max(count - 1, 1), "kernels")

    def parts_of(self, rows: int) -> list[Part]:
        """The first part is the caller's. It is the largest, because the others start late."""
        count = min(self.count, rows // MIN_PART_ROWS)
        if count < 2:
            return [Part(0, rows)]
        size = (rows - MIN_PART_ROWS // 3) // count
        starts = [(rows - later * size) & -PART_ALIGNMENT for later in range(count - 1, 0, -1)]
        return [Part(first, end, True) for first, end in pairwise([0, *starts, rows])]

    def run(
        self, kernel: Callable[..., _Result], parts: list[Part], *arguments: Any
    ) -> list[_Result]:
        """Call `kernel(*arguments, part)` for every part at once, and return the results."""
        if len(parts) == 1:
            return [kernel(*arguments, parts[0])]
        others = [self._executor.submit(kernel, *arguments, part) for part in parts[1:]]
        try:
            return [kernel(*arguments, parts[0]), *(other.result() for other in others)]
        except BaseException:
            wait(others)  # so that none is still writing when the caller handles the error
            raise


@inline
def release_gil(part: Part) -> int:
    """Let the other parts run. Pass the result to `acquire_gil` before the kernel returns.

    numba's `nogil` would release it for a single part too, and a busy side job would then keep
    the tick waiting.
    """
    return _save_thread() if part.is_one_of_several else 0


@inline
def acquire_gil(thread_state: int) -> None:
    if thread_state:
        _restore_thread(thread_state)

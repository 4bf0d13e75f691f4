"""The shared numba and LLVM plumbing: the compile policy and its cache, intrinsics, and small
helpers that kernels share. Only the policy is re-exported, because a kernel's cache key covers
every module that the kernel's module imports.
"""

from hordegrid.spatial.jit.policy import (
    Bytes,
    Column,
    Record,
    Records,
    compile_with,
    helper,
    inline,
    int32,
    int64,
    kernel,
    layout,
    records,
    spliced,
    threaded_kernel,
    uint64,
)

__all__ = [
    "Bytes",
    "Column",
    "Record",
    "Records",
    "compile_with",
    "helper",
    "inline",
    "int32",
    "int64",
    "kernel",
    "layout",
    "records",
    "spliced",
    "threaded_kernel",
    "uint64",
]

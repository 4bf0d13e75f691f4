"""The kernel cache's files. Whatever is wrong with them, or with their disk, costs only time.

They replace numba's own, which have no checksum: damaged machine code would crash the process.

    NAME.nbi      the keys of a function's entries, one for each signature and CPU
    NAME.N.nbc    the Nth key, and its compiled code
    either file   CRC-32 of the rest (4) | pickle of the source's stamp and the content
"""

import contextlib
import errno
import logging
import pickle
import threading
import uuid
import zlib
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

from numba.core import caching, runtime, serialize

IO_TIMEOUT_S = 20.0

_caching: Any = caching
_runtime: Any = runtime
_serialize: Any = serialize
_Result = TypeVar("_Result")
_log = logging.getLogger("hordegrid")


class CacheDisk:
    """Runs the cache's file operations, and keeps account of those that failed."""

    def __init__(self) -> None:
        self.failed_files: set[Path] = set()
        self.write_failure: str | None = None
        """Why a kernel could not be stored, so that the next start must compile it too."""
        self._logged: set[str] = set()
        self._is_hung = False

    def run(self, operation: Callable[[], _Result]) -> _Result:
        """Raise TimeoutError if the disk does not answer, and at once from then on."""
        outcome: futures.Future[_Result] = futures.Future()

        def attempt() -> None:
            try:
                outcome.set_result(operation())
            except Exception as error:
                outcome.set_exception(error)

        if not self._is_hung:
            try:
                threading.Thread(target=attempt, daemon=True).start()
            except RuntimeError:  # the process has all the threads that it may
                attempt()
            self._is_hung = not futures.wait([outcome], IO_TIMEOUT_S).done
        if self._is_hung:
            raise TimeoutError(errno.ETIMEDOUT, f"its disk did not answer in {IO_TIMEOUT_S:g} s")
        return outcome.result()

    def report_unreadable(self, file: Path, cause: object) -> None:
        self._report(
            "read", file, f"cannot read the cached kernel {file}, so compiling it: {cause}"
        )

    def report_unwritable(self, file: Path, cause: object) -> None:
        self.write_failure = f"cannot write the kernel cache {file.parent.parent}: {cause}"
        self._report("write", file, f"{self.write_failure}; the next start will compile again")

    def _report(self, kind: str, file: Path, message: str) -> None:
        self.failed_files.add(file)
        if kind not in self._logged:
            self._logged.add(kind)
            _log.warning("%s", message)


cache_disk = CacheDisk()


class CacheEntries:
    """One function's entries, with the methods that numba calls."""

    def __init__(self, folder: Path, name: str, source_stamp: object) -> None:
        self._folder, self._name, self._source_stamp = folder, name, source_stamp

    def load(self, key: object) -> Any:
        keys = self._read("nbi") or []
        entry = self._read(f"{keys.index(key) + 1}.nbc") if key in keys else None
        # Two processes may have given the same number to different keys.
        return entry[1] if entry and entry[0] == key else None

    def save(self, key: object, code: object) -> None:
        keys = self._read("nbi") or []
        if key not in keys:
            keys.append(key)
        if self._write(f"{keys.index(key) + 1}.nbc", (key, code)):
            self._write("nbi", keys)

    def flush(self) -> None:
        self._write("nbi", [])

    def _read(self, suffix: str) -> Any:
        file = self._folder / f"{self._name}.{suffix}"
        try:
            # Opening a pipe would wait for a writer.
            stored = cache_disk.run(lambda: file.read_bytes() if file.is_file() else None)
            if stored is None:
                return None
            if stored[:4] != _checksum(stored[4:]):
                raise ValueError("it is damaged")
            source_stamp, content = pickle.loads(stored[4:])
        except Exception as error:  # unpickling may raise anything
            cache_disk.report_unreadable(file, getattr(error, "strerror", None) or error)
            return None
        _trace(file, "loaded from")
        return content if source_stamp == self._source_stamp else None

    def _write(self, suffix: str, content: object) -> bool:
        file = self._folder / f"{self._name}.{suffix}"
        pickled = _serialize.dumps((self._source_stamp, content))
        try:
            cache_disk.run(lambda: _replace(file, _checksum(pickled) + pickled))
        except OSError as error:
            cache_disk.report_unwritable(file, error.strerror or error)
            return False
        _trace(file, "saved to")
        return True


def _trace(file: Path, action: str) -> None:
    """Print what numba's own files would under NUMBA_DEBUG_CACHE."""
    kind = "index" if file.suffix == ".nbi" else "data"
    _caching._cache_log("[cache] %s %s %r", kind, action, str(file))


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


def _replace(file: Path, content: bytes) -> None:
    partial = file.with_name(f"{uuid.uuid4().hex}.partial")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        partial.replace(file)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


class _Locator(_caching.InTreeCacheLocator):  # type: ignore[misc]
    """It only identifies the function's source, so it needs no folder to write to."""

    def ensure_cache_path(self) -> None:
        pass


class _Serializer(_caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(_caching.FunctionCache):  # type: ignore[misc]
    """numba's cache of one function, kept in checked files in `folder`."""

    _impl_class = _Serializer

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_path = str(folder)
        self._cache_file = CacheEntries(folder, self._impl.filename_base, stamp)

    def load_overload(self, signature: object, target_context: object) -> Any:
        """numba's own first loads all of its compiler, which takes a fifth of a warm start."""
        _runtime.rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)

"""A recording's file. A thread does all the work on it, and the first failure ends it."""

import itertools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from hordegrid.netcode.common.file_lock import FileInUseError, WriterLock
from hordegrid.netcode.common.files import atomic_write
from hordegrid.server.api.operations.reloader import source_digest
from hordegrid.server.snapshot import archive, save
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.snapshot.side_job import SideJob, cause_of

FORMAT_VERSION = 2
MAX_UNWRITTEN_BYTES = 128 << 20
_SPARE_BYTES = 256 << 10


class RecordingWriter:
    def __init__(
        self, path: Path, snapshot_size: Callable[[Path], int | None] = lambda _: None
    ) -> None:
        """Claim the file, and raise an error only if it is in use or is not a recording.

        `snapshot_size` gives the size of the server's snapshot, if that shares a file's disk.
        """
        self.job = SideJob(f"the recording {path}")
        self._path, self._snapshot_size = path, snapshot_size
        self._lock = WriterLock(path)
        self._file: BinaryIO | None = None
        self._refusal: Exception | None = None
        self._has_failed = False
        self._start_bytes = 0
        # Each thread changes only its own count.
        self._queued_bytes = self._written_bytes = 0
        self.job.submit(self._claim)
        self.job.wait()
        if self._refusal:
            self.finish()
            self.job.wait()
            raise self._refusal

    @property
    def has_stopped(self) -> bool:
        return self.job.has_stopped

    def start(self, header: dict[str, Any], state: save.Snapshot) -> None:
        """Write the start state. It waits for that, unless the disk hangs."""
        self._submit(lambda: self._open(header, state))
        self.job.wait()

    def append(self, ticks: list[Any], size_bytes: int) -> None:
        if self.has_stopped:
            return
        if self._queued_bytes + size_bytes - self._written_bytes > MAX_UNWRITTEN_BYTES:
            self.stop(f"its disk is over {MAX_UNWRITTEN_BYTES >> 20} MiB behind")
            return
        self._queued_bytes += size_bytes
        self._submit(lambda: self._write_ticks(ticks, size_bytes))

    def keep_module(self, source: bytes) -> None:
        """Keep a version of the game module, which a reload is about to replace or bring in."""
        file = kept_module(self._path, source_digest(source))

        def write() -> None:
            file.parent.mkdir(exist_ok=True)
            with atomic_write(file) as output:
                output.write(source)

        if not self.has_stopped:
            self._submit(write)

    def stop(self, cause: str) -> None:
        """Take no more ticks. The file keeps those that it has, and gets no end marker."""
        self.job.stop(f"{self.job.name} has stopped, and keeps what it has so far: {cause}")

    def finish(self) -> None:
        if not self.has_stopped:
            self._submit(lambda: self._write(archive.frame([])))
        self.job.finish(self._close)

    def _submit(self, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                if not self._has_failed:
                    work()
            except Exception as error:
                self._has_failed = True
                self.stop(cause_of(error))

        self.job.submit(attempt)

    # The rest runs in the job's thread.

    def _claim(self) -> None:
        try:
            self._lock.acquire()
            if _has_content(self._path):
                _check_is_recording(self._path)
        except (FileInUseError, ArchiveError) as error:
            self._refusal = error
        except OSError:
            pass  # Opening it meets the same error, and reports it.

    def _open(self, header: dict[str, Any], state: save.Snapshot) -> None:
        self._lock.acquire()
        if _has_content(self._path):
            _check_is_recording(self._path)
            _rotate(self._path)
        self._file = self._path.open("wb")
        self._write(archive.signature("recording", FORMAT_VERSION) + archive.frame(header))
        for frame in save.frames_of(state):
            self._write(frame)
            self._start_bytes += len(frame)

    def _write_ticks(self, ticks: list[Any], size_bytes: int) -> None:
        frame = archive.frame(ticks)
        self._check_room(len(frame))
        self._write(frame)
        self._written_bytes += size_bytes

    def _check_room(self, frame_bytes: int) -> None:
        """A recording grows without end, and must not take the space that a save needs."""
        if (snapshot_bytes := self._snapshot_size(self._path)) is not None:
            reserve_bytes = 2 * max(snapshot_bytes, self._start_bytes) + _SPARE_BYTES
            disk = shutil.disk_usage(self._path)
            if disk.total and disk.free < reserve_bytes + frame_bytes:  # Some report no size.
                raise OSError("its disk is nearly full, and the rest is kept for the snapshot")

    def _write(self, content: bytes) -> None:
        if self._file:
            self._file.write(content)
            self._file.flush()
            self.job.recover()

    def _close(self) -> None:
        try:
            if self._file:
                self._file.close()
        except OSError as error:
            self.stop(cause_of(error))
        self._lock.release()


def kept_module(recording: Path, digest: str) -> Path:
    """It is not inside the recording, so that replaying a stranger's file runs none of its code."""
    return recording.resolve().parent / "reloaded-modules" / f"{digest}.py"


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _check_is_recording(path: Path) -> None:
    """A full disk may have cut the signature, and a power loss may have left zeros for it."""
    expected = archive.title("recording")
    with path.open("rb") as file:
        if not expected.startswith(file.read(len(expected)).rstrip(b"\0")):
            raise ArchiveError(f"{path} is not a hordegrid recording")


def _rotate(path: Path) -> None:
    """Keep an earlier recording as NAME.1, NAME.2 and so on: it may be that of a crash."""
    target = path.resolve()  # A link must still lead to the file that is locked.
    names = (target.with_name(f"{target.name}.{number}") for number in itertools.count(1))
    target.rename(next(name for name in names if not name.exists()))

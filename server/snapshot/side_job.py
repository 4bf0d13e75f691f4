"""A side job: file work that a thread does, so that the world goes on if it fails or hangs."""

import logging
import queue
import threading
import time
from collections.abc import Callable

from hordegrid.netcode.common.file_lock import FileInUseError

STALL_S = 5.0
"""A job is failing while one of its file operations has taken longer than this."""

_log = logging.getLogger("hordegrid")


def cause_of(error: BaseException) -> str:
    if isinstance(error, FileInUseError):
        return "another hordegrid server or save is writing to it"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class SideJob:
    """Runs tasks in order, and keeps the job's health. The caller bounds the tasks that wait."""

    def __init__(self, name: str, medium: str = "its disk") -> None:
        self._medium = medium
        self.name = name
        """What to call it in a message."""
        self.failures = 0
        self.failure: str | None = None
        """What is wrong now, if anything is."""
        self.has_stopped = False
        """It has failed for good."""
        self._tasks: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._submitted = self._completed = 0
        self._progress_s = time.perf_counter()
        self._health_lock = threading.RLock()
        # Not an executor, whose threads the exit would wait for.
        threading.Thread(target=self._run, name=name, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._completed < self._submitted

    def submit(self, task: Callable[[], object]) -> None:
        """Queue a task, which must handle its own errors."""
        if not self.is_busy:
            self.note_progress()
        self._submitted += 1
        self._tasks.put(task)

    def finish(self, last_task: Callable[[], object]) -> None:
        self.submit(last_task)
        self._tasks.put(None)

    def note_progress(self) -> None:
        self._progress_s = time.perf_counter()

    def check_for_stall(self) -> None:
        with self._health_lock:
            if self._has_waited(STALL_S) and not self.failure:
                self.fail(
                    f"{self.name} is held up: {self._medium} has not answered for {STALL_S:g} s"
                )

    def is_worth_waiting_for(self, deadline_s: float, patience_s: float) -> bool:
        """Past the deadline, only a job that has made progress within `patience_s` is."""
        return self.is_busy and (
            time.perf_counter() < deadline_s or not self._has_waited(patience_s)
        )

    def wait(self) -> None:
        """Block until the tasks are done, or have stalled."""
        while self.is_worth_waiting_for(0, STALL_S):
            time.sleep(0.001)

    def fail(self, message: str) -> None:
        """Count a failure, and log it unless it repeats the last one."""
        with self._health_lock:
            self.failures += 1
            if message != self.failure:
                _log.error("%s", message)
            self.failure = message

    def stop(self, message: str) -> None:
        with self._health_lock:
            if not self.has_stopped:
                self.has_stopped = True
                self.fail(message)

    def recover(self) -> None:
        with self._health_lock:
            self.note_progress()
            if self.failure and not self.has_stopped:
                _log.warning("%s is being written again", self.name)
                self.failure = None

    def _has_waited(self, duration_s: float) -> bool:
        return self.is_busy and time.perf_counter() - self._progress_s > duration_s

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # It may hold a copy of the world.
            self.note_progress()
            self._completed += 1

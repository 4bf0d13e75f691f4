"""`world.submit`: slow work on other threads, whose results come back between ticks."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hordegrid.netcode.channels.channel import pack_message, unpack_message
from hordegrid.netcode.common.scripts import describe, name_of
from hordegrid.netcode.session.control_messages import reason_text

THREADS = 8
MAX_PENDING = 4096
RESULTS_PER_TICK = 256
_IDLE_S = 5.0
"""A thread ends when it has had no work for this long."""


class JobError(Exception):
    """What `on_result` gets in place of a result, if the job failed."""


class Outcome(NamedTuple):
    """It is packed even when nothing is recorded, so that a replay's handlers get the same."""

    number: int
    packed: bytes = b""
    error: str = ""

    @property
    def result(self) -> Any:
        return JobError(self.error) if self.error else unpack_message(self.packed)


class Jobs:
    def __init__(self, *, are_run: bool = True) -> None:
        """A replay's jobs are not run, since it has their outcomes."""
        self.tags: dict[int, Any] = {}
        """By number, those of the jobs whose results the game has yet to get."""
        self.submitted = self.failed = 0
        self._are_run = are_run
        self._waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._finished: deque[Outcome] = deque()
        self._threads = 0
        self._changed = threading.Condition()

    def submit(self, function: Callable[..., object], arguments: tuple[Any, ...], tag: Any) -> bool:
        if len(self.tags) >= MAX_PENDING:
            return False
        number, self.submitted = self.submitted, self.submitted + 1
        self.tags[number] = tag
        if self._are_run:
            with self._changed:
                self._waiting.put(lambda: self._finish(_run(number, function, arguments)))
                if self._threads < min(THREADS, len(self.tags) - len(self._finished)):
                    # Not an executor, whose threads the exit would wait for.
                    threading.Thread(target=self._work, name="job", daemon=True).start()
                    self._threads += 1
        return True

    def take_finished(self) -> Iterator[Outcome]:
        for _ in range(min(len(self._finished), RESULTS_PER_TICK)):
            yield self._finished.popleft()

    def wait(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._finished) == len(self.tags), timeout_s)

    def _finish(self, outcome: Outcome) -> None:
        with self._changed:
            self._finished.append(outcome)
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                while True:
                    self._waiting.get(timeout=_IDLE_S)()
            with self._changed:
                if self._waiting.empty():
                    self._threads -= 1
                    return


def _run(number: int, function: Callable[..., object], arguments: tuple[Any, ...]) -> Outcome:
    try:
        result = function(*arguments)
    except BaseException as error:
        return _failure(number, f"{name_of(function)} failed: {describe(error)}")
    try:
        return Outcome(number, pack_message(result))
    except ValueError as error:
        cause = error.__cause__ or error
        return _failure(number, f"the result of {name_of(function)} cannot be recorded: {cause}")


def _failure(number: int, cause: str) -> Outcome:
    return Outcome(number, error=reason_text(cause))

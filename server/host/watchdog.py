"""A thread that notices when ticks stop, says where, and ends a process that cannot drain."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.common.scripts import load_script, name_of
from hordegrid.server.api.game_runner import GameRunner
from hordegrid.server.host import streams
from hordegrid.server.host.native_watchdog import NativeWatchdog
from hordegrid.server.host.signals import REPEAT_AFTER_S, REPEATABLE_SIGNALS, STOP_SIGNALS
from hordegrid.server.logs import log_error, log_event
from hordegrid.server.schedule import Schedule

STALLED_AFTER_S = 5.0
START_STALLED_AFTER_S = 60.0
"""A game's import and its start handlers may have much to load."""
_POLL_S, _LONGEST_POLL_S = 0.25, 2.0
"""A poll counts in a tick's CPU, so on a slowed clock they are further apart."""
_STACK_FRAMES = 16


class Watchdog:
    """It counts time in polls, so a process that was suspended does not seem to be stuck."""

    def __init__(
        self,
        drain_timeout_s: float,
        signals: socket.socket | None,
        answer_http: Callable[[], None],
        native: NativeWatchdog,
    ) -> None:
        """`answer_http` stands in for the event loop while that is blocked."""
        self.is_start_stuck = False
        self._drain_timeout_s = drain_timeout_s
        self._signals = signals
        self._answer_http = answer_http
        self._native = native
        self._poll_s = min(scaled_time.real_s(_POLL_S), _LONGEST_POLL_S)
        self._loop = asyncio.get_running_loop()
        self._loop_thread = self._watched_thread = threading.get_ident()
        self._is_closed = threading.Event()
        self._loop_ran = threading.Event()
        self._loop_ran.set()
        self._blocked_s = 0.0
        self._call: FrameType | None = None
        self._call_s = 0.0
        self._is_reported = False
        self._signal_count = 0
        self._draining_s = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._keep_watching, name="watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_closed.set()
            thread.join(1)
            self._native.close()

    @contextlib.contextmanager
    def watching_start(self) -> Iterator[None]:
        """Watch the calling thread, which loads the game and runs the first tick."""
        self._watch(threading.get_ident())
        try:
            self._native.start()
            yield
        finally:
            self._watch(self._loop_thread)

    def _watch(self, thread: int) -> None:
        self._watched_thread = thread
        self._native.watch(thread)

    def _keep_watching(self) -> None:
        while not self._is_closed.wait(self._poll_s):
            with contextlib.suppress(MemoryError):
                self._poll()

    def _poll(self) -> None:
        self._time_loop()
        is_blocked = self._blocked_s >= STALLED_AFTER_S
        is_starting = self._watched_thread != self._loop_thread
        stack = _stack_of(self._watched_thread) if is_starting or self._blocked_s else []
        self._time_game_call(stack, is_starting)
        is_game_stuck = self._call_s >= STALLED_AFTER_S - self._poll_s
        self.is_start_stuck = is_starting and self._call_s >= (
            STALLED_AFTER_S if _is_in_tick(stack) else START_STALLED_AFTER_S
        )
        self._report(is_game_stuck if is_starting else is_blocked, stack)
        self._obey_signals(is_blocked and is_game_stuck, stack)
        if is_blocked:
            self._answer_http()

    def _time_loop(self) -> None:
        if self._loop_ran.is_set():
            self._loop_ran.clear()
            self._loop.call_soon_threadsafe(self._note_loop_ran)
            self._blocked_s = 0.0
        else:
            self._blocked_s += self._poll_s

    def _note_loop_ran(self) -> None:
        self._loop_ran.set()
        self._native.end_stall()

    def _time_game_call(self, stack: list[FrameType], is_starting: bool) -> None:
        calls = (GameRunner.call.__code__, load_script.__code__)
        call = next((frame for frame in stack if frame.f_code in calls), None)
        is_same = call and call is self._call and not (is_starting and _is_compiling(stack))
        self._call, self._call_s = call, self._call_s + self._poll_s if is_same else 0.0

    def _report(self, is_stalled: bool, stack: list[FrameType]) -> None:
        if is_stalled and not self._is_reported:
            function, places = self._game_function(), _describe(stack)
            culprit = f"{function} has not returned" if function else "the server is busy"
            sentence = f"ticks have stopped, since {culprit}: {places}"
            log_error("tick_stalled", sentence, function=function, stack=places)
        elif self._is_reported and not is_stalled:
            log_event("tick_resumed")
        self._is_reported = is_stalled

    def _obey_signals(self, is_game_stuck: bool, stack: list[FrameType]) -> None:
        self._draining_s += self._poll_s * bool(self._signal_count)
        numbers = self._read_signals(256, socket.MSG_PEEK)
        for number in numbers:
            if not self._signal_count and number in STOP_SIGNALS:
                self._signal_count = 1
            elif number in REPEATABLE_SIGNALS:
                self._signal_count += 1
                if self._draining_s >= REPEAT_AFTER_S:
                    self._exit("a second signal came", stack)
        # Any call may lose the GIL for good, so they stay in the socket until they are handed over.
        self._native.feed(self._signal_count, self._draining_s)
        self._read_signals(len(numbers))
        if is_game_stuck and self._signal_count > 1:
            self._exit("a second signal came", stack)
        if is_game_stuck and self._draining_s >= self._drain_timeout_s:
            self._exit("the drain timed out", stack)

    def _read_signals(self, count: int, flags: int = 0) -> bytes:
        with contextlib.suppress(OSError):
            return self._signals.recv(count, flags) if self._signals else b""
        return b""

    def _exit(self, cause: str, stack: list[FrameType]) -> NoReturn:
        """A world that is halfway through a tick cannot be saved, so the last snapshot stands."""
        try:
            self._report(bool(self._call) or self._is_reported, stack)
            function = self._game_function()
            reason = f"{cause}, and {function} has not returned" if function else cause
            log_error("aborted", f"hordegrid: exiting at once, since {reason}", reason=reason)
            streams.flush(sys.stdout, sys.stderr)
        finally:
            os._exit(1)

    def _game_function(self) -> str | None:
        if self._call is None:
            return None
        arguments = self._call.f_locals
        return name_of(arguments.get("function") or arguments["path"])


def _stack_of(thread: int) -> list[FrameType]:
    """Return a thread's frames, the innermost first."""
    frame = sys._current_frames().get(thread)  # noqa: SLF001
    return [each for each, _ in traceback.walk_stack(frame)] if frame else []


def _is_in_tick(stack: list[FrameType]) -> bool:
    return any(frame.f_code is Schedule.run_tick.__code__ for frame in stack)


def _is_compiling(stack: list[FrameType]) -> bool:
    return any(frame.f_code.co_name == "_compile_for_args" for frame in stack)


def _describe(stack: list[FrameType]) -> str:
    return " < ".join(
        f"{frame.f_code.co_name} ({frame.f_code.co_filename}, line {frame.f_lineno})"
        for frame in stack[:_STACK_FRAMES]
    )

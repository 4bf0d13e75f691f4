"""Child processes that take commands and report status as JSON lines. None outlives its parent.

A child has its own session, so Ctrl-C reaches the parent alone, which then stops it cleanly.
If the parent is killed instead, the child sees its input close, and exits.
"""

import asyncio
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Protocol

from hordegrid.netcode.common.scripts import GameError
from hordegrid.netcode.io import event_loop
from hordegrid.spatial.jit.compile_events import on_compile

_MAX_LINE_BYTES = 16 << 20
_EXIT_WAIT_S = 5.0
SILENCE_TIMEOUT_S = 30.0


class ChildError(RuntimeError):
    """A child process failed."""


class BadInputError(ChildError):
    """A child process refused a file or a setting."""


class ChildHandle(Protocol):
    """What a parent needs of a child, on this machine or another. See `Child`."""

    @property
    def status(self) -> dict[str, Any]: ...

    def send_command(self, **message: Any) -> None: ...

    def check(self) -> None: ...


class Child:
    """The parent's handle. `status` has the latest value of each key that the child reported."""

    def __init__(
        self, name: str, process: asyncio.subprocess.Process, time_scale: float = 1.0
    ) -> None:
        self.status: dict[str, Any] = {}
        self._name, self._process = name, process
        # It says goodbye over the network first, at the pace of its own clock.
        self._exit_wait_s = _EXIT_WAIT_S / time_scale
        self._reported_s = time.perf_counter()
        self._has_reported = asyncio.Event()
        self._reading = asyncio.create_task(self._read())

    @property
    def has_exited(self) -> bool:
        return self._reading.done()

    def send_command(self, **message: Any) -> None:
        assert self._process.stdin is not None
        if not self.has_exited:
            with contextlib.suppress(ConnectionError, RuntimeError):
                self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def check(self) -> None:
        """Raise if the child has failed, or has exited without finishing."""
        if "error" in self.status:
            raise (BadInputError if self.status["is_bad_input"] else ChildError)(
                self.status["error"]
            )
        if (
            self.status.get("state") == "running"
            and time.perf_counter() - self._reported_s > SILENCE_TIMEOUT_S
        ):
            raise ChildError(
                f"the {self._name} process has been silent for {SILENCE_TIMEOUT_S:g} s"
            )
        if self.has_exited and self.status.get("state") != "finished":
            raise ChildError(
                f"the {self._name} process ended with status {self._process.returncode}"
            )

    async def wait_for_status(self) -> None:
        """Return when it has reported, or exited, since the last call."""
        await self._has_reported.wait()
        self._has_reported.clear()

    async def wait(self) -> None:
        """Wait for it to exit, up to a timeout."""
        await asyncio.wait([self._reading], timeout=self._exit_wait_s)

    async def end(self) -> None:
        """Let a child that has finished, or failed, exit by itself. End any other at once."""
        if self.status.get("state") == "finished" or "error" in self.status:
            await self.wait()
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._reading

    async def _read(self) -> None:
        assert self._process.stdout is not None
        async for line in self._process.stdout:
            with contextlib.suppress(ValueError):  # a line cut short by a kill
                self.status |= json.loads(line)
            self._reported_s = time.perf_counter()
            self._has_reported.set()
        await self._process.wait()
        self._has_reported.set()


@contextlib.asynccontextmanager
async def start_child(name: str, module: str, time_scale: float = 1.0) -> AsyncIterator[Child]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MAX_LINE_BYTES,
        start_new_session=True,
        # The kernels use no BLAS, and its idle threads would count as our CPU time.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    child = Child(name, process, time_scale)
    try:
        yield child
    finally:
        await child.end()


class Parent:
    """The child's handle."""

    def __init__(self) -> None:
        # Whatever else the child prints goes to standard error, not into the reports.
        self._reports = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._commands: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    def listen(self) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(loop,), daemon=True).start()

    async def next_command(self) -> dict[str, Any]:
        return await self._commands.get()

    def report(self, **message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._reports.write(json.dumps(message).encode() + b"\n")

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as commands:
            for line in commands:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._commands.put_nowait, json.loads(line))
        os._exit(1)


def run_as_child(work: Callable[[Parent], Coroutine[Any, Any, None]]) -> None:
    async def main() -> None:
        parent = Parent()
        parent.listen()
        try:
            with on_compile(lambda name: parent.report(compiling=name)):
                await work(parent)
        except (OSError, ValueError, MemoryError, GameError) as error:
            parent.report(
                error=str(error) or type(error).__name__, is_bad_input=isinstance(error, ValueError)
            )

    event_loop.run(main())

"""What follows when one of a server's own gateways fails."""

import asyncio
import time

from hordegrid.server.logs import log_error

_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.25, 8.0
_HEALTHY_AFTER_S = 10.0


class Failures:
    """Until every gateway has attached, a failure stops the server. Later ones are logged."""

    def __init__(self) -> None:
        self.is_starting = True
        self._first: str | None = None

    def report(self, cause: str) -> None:
        if self.is_starting:
            self._first = self._first or cause
        else:
            log_error("gateway_failed", cause, cause=cause)

    def check_start(self) -> None:
        if self._first:
            raise OSError(self._first)


class RestartDelay:
    """It doubles while a process keeps failing, since each start takes a second of CPU or more."""

    def __init__(self) -> None:
        self._delay_s, self._started_s = _FIRST_DELAY_S, time.perf_counter()

    async def wait(self) -> None:
        if time.perf_counter() - self._started_s >= _HEALTHY_AFTER_S:
            self._delay_s = _FIRST_DELAY_S
        await asyncio.sleep(self._delay_s)
        self._delay_s = min(self._delay_s * 2, _LONGEST_DELAY_S)
        self._started_s = time.perf_counter()

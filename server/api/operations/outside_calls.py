"""What reaches a game from outside, other than from its players: results, commands and the stop.

Each is recorded as it arrives, and handled in the next tick. None that fails stops the world.
"""

import json
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from hordegrid.netcode.channels.channel import pack_message, unpack_message
from hordegrid.netcode.common.scripts import GameError
from hordegrid.server.api.game import Game
from hordegrid.server.api.jobs import Jobs, Outcome
from hordegrid.server.api.operations.commands import BUILT_IN_COMMANDS
from hordegrid.server.logs import log_error
from hordegrid.server.state import arguments
from hordegrid.server.state.players.roster import Roster


class OutsideCalls:
    def __init__(
        self, jobs: Jobs, roster: Roster, game: Callable[[], Game], attempt: Callable[..., object]
    ) -> None:
        self.jobs, self._roster, self._game, self._attempt = jobs, roster, game, attempt
        self._calls: list[Callable[[], None]] = []
        self._logged_at_tick: dict[str, float] = {}

    @property
    def commands(self) -> dict[str, Callable[..., object]]:
        return BUILT_IN_COMMANDS | self._game().commands

    def take_calls(self) -> list[Callable[[], None]]:
        calls, self._calls = self._calls, []
        return calls

    def collect_results(self) -> None:
        for outcome in self.jobs.take_finished() if self.jobs.tags else ():
            self.queue_result(outcome)

    def queue_result(self, outcome: Outcome) -> None:
        self._roster.record("result", *outcome)
        if outcome.error:
            self.jobs.failed += 1
            self._log("job_failed", outcome.error)
        tag = self.jobs.tags.pop(outcome.number)
        self._calls.append(partial(self._run_handlers, "result", tag, outcome.result))

    def queue_command(self, name: str, body_json: bytes) -> Future[object]:
        """A bad name or body raises ValueError. The command's own failure is a GameError."""
        arguments.choice("command", name, list(self.commands))
        body, answer = json.loads(body_json), Future[object]()
        self._roster.record("command", name, body_json)
        answer.set_running_or_notify_cancel()  # It runs whether or not the caller still waits.
        self._calls.append(partial(self._run_command, self.commands[name], body, answer))
        return answer

    def queue_stop(self) -> None:
        self._roster.record("stop")
        self._calls.append(partial(self._run_handlers, "stop"))

    def pack_first_jobs(self) -> list[Any]:
        """Return a recording's call for the jobs of `on_start`, which a replay does not run."""
        return ["jobs", self.jobs.submitted, pack_message(self.jobs.tags)]

    def restore_first_jobs(self, submitted: int, packed_tags: bytes) -> None:
        self.jobs.submitted, self.jobs.tags = submitted, dict(unpack_message(packed_tags))

    def _run_command(
        self, function: Callable[..., object], body: Any, answer: Future[object]
    ) -> None:
        try:
            answer.set_result(self._attempt(function, body))
        except GameError as error:
            answer.set_exception(error)

    def _run_handlers(self, event: str, *values: Any) -> None:
        for handler in self._game().handlers[event]:
            try:
                self._attempt(handler, *values)
            except GameError as error:
                self._log("handler_failed", str(error))

    def _log(self, event: str, cause: str) -> None:
        """Log each kind of event at most once a second."""
        tick, tick_rate = self._roster.tick, self._roster.scenario.world.tick_rate
        if tick - self._logged_at_tick.get(event, -math.inf) >= tick_rate:
            self._logged_at_tick[event] = tick
            log_error(event, cause, cause=cause)

"""Swaps a game's code and numbers between two ticks, and takes back a version that fails."""

import hashlib
from collections import Counter
from collections.abc import Callable

from hordegrid.netcode.common.scripts import GameError
from hordegrid.server.api.operations.reloadable import Version, check_change
from hordegrid.server.logs import log_error
from hordegrid.server.simulation import Simulation

TRIAL_S = 10.0
"""If new code raises this soon after a reload, the old code comes back and the world goes on."""
_MAX_UNPROVEN = 8


def source_digest(source: bytes) -> str:
    """Return the hash of a game module's source, whichever line ends it was saved with."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


class Reloader:
    def __init__(
        self, sim: Simulation, current: Callable[[], Version], switch_to: Callable[[Version], None]
    ) -> None:
        self.outcomes = Counter({"applied": 0, "refused": 0, "undone": 0})
        self.failure: GameError | None = None
        """Why the latest reload was undone, if it was."""
        self._sim, self._current, self._switch_to = sim, current, switch_to
        self._earlier: list[Version] = []  # the oldest has passed its trial, and the rest have not
        self._trial_failure: GameError | None = None
        self._trial_ends_tick = 0

    def apply(self, new: Version) -> None:
        """Call this between ticks. A ValueError says why nothing has changed."""
        self.settle_trial()
        sim, old = self._sim, self._current()
        check_change(old, new, needs_protocol_2=sim.protocol.version >= 2)
        self._switch_to(new)
        digest = new.scenario.module and source_digest(new.game.source)
        sim.roster.record("reload", new.scenario.model_dump(mode="json"), digest)
        self._earlier.append(old)
        del self._earlier[1:-_MAX_UNPROVEN]
        self.failure, self._trial_ends_tick = None, sim.tick + sim.scenario.ticks(TRIAL_S)
        self.outcomes["applied"] += 1

    def fails_trial(self, failure: GameError) -> bool:
        """Return whether the failure is that of new code, which is then to be taken back."""
        if self._earlier:
            self.failure = self._trial_failure = self._trial_failure or failure
        return bool(self._earlier)

    def settle_trial(self) -> None:
        """Call this between ticks. A replay meets the same failure, so nothing is recorded."""
        if failure := self._trial_failure:
            self._switch_to(self._earlier.pop())
            self._trial_failure = None
            self._trial_ends_tick = self._sim.tick + self._sim.scenario.ticks(TRIAL_S)
            self.outcomes["undone"] += 1
            sentence = f"the reload was undone, and the code before it goes on: {failure}"
            log_error("reload_undone", sentence, cause=str(failure))
        elif self._sim.tick >= self._trial_ends_tick:
            self._earlier.clear()

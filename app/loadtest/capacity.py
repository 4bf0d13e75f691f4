"""The capacity search, which finds the highest load that passes.

Short trials double or halve the load until they bracket the limit, and then bisect. Both ends of
the final bracket are then tested again, for long enough to give their percentiles enough samples.
The best of three trials decides each end. If that changes an end's result, the search continues.
"""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any

MAX_TRIALS = 60
_TRIALS_TO_AGREE = 2
_DURATION_MARGIN = 1.15
_MIN_LENGTHENING = 1.05


@dataclass(frozen=True)
class Range:
    start: float
    least: float
    most: float
    step: float = 1

    def nearest(self, value: float) -> float:
        return min(max(round(round(value / self.step) * self.step, 9), self.least), self.most)


@dataclass(frozen=True)
class Trial:
    value: float
    duration_s: float
    broken: tuple[str, ...] = ()
    """The reasons why the trial failed."""
    needed_s: float = 0.0
    """How long it would have to run for every judged figure to have enough samples."""
    too_few: tuple[str, ...] = ()
    generator_signs: tuple[str, ...] = ()
    is_generator_to_blame: bool = False
    figures: dict[str, float | None] = field(default_factory=dict)
    levels: dict[str, str] = field(default_factory=dict)
    """The outcome of each service level, by name."""
    gave_way: str | None = None
    """What was overloaded in a failed trial: "world", "gateway", "swarm" or "host"."""
    gave_way_signs: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.broken

    def levels_that_are(self, outcome: str) -> list[str]:
        return [name for name, found in self.levels.items() if found == outcome]


RunTrial = Callable[[float, float], Awaitable[Trial | None]]
"""Takes a value and a duration. Returns None if it was interrupted."""


@dataclass
class Search:
    range: Range
    duration_s: float
    max_duration_s: float
    precision: float
    trials: list[Trial] = field(default_factory=list)
    is_interrupted: bool = False

    async def run(self, run_trial: RunTrial) -> None:
        while (value := self._next_value()) is not None and len(self.trials) < MAX_TRIALS:
            trial = await run_trial(value, self._duration_for(value))
            if trial is None:
                self.is_interrupted = True
                return
            self.trials.append(trial)

    @property
    def bracket(self) -> tuple[Trial | None, Trial | None]:
        """The latest trials of the highest load that passes, and of the lowest that fails."""
        latest = sorted({t.value: t for t in self.trials}.values(), key=lambda t: t.value)
        failed = next((trial for trial in latest if not trial.passed), None)
        below = latest[: latest.index(failed)] if failed else latest
        return below[-1] if below else None, failed

    @property
    def is_finished(self) -> bool:
        return self._next_value() is None

    def result(self) -> dict[str, Any]:
        """`most` is the confirmed capacity, or None. `most_seen` is the highest pass so far."""
        passed, failed = self.bracket
        is_answer = self.is_finished and passed and not passed.too_few
        limited_by = "range" if self.is_finished else None
        if failed:
            limited_by = "load generator" if failed.is_generator_to_blame else "thresholds"
        return {
            "most": passed.value if passed and is_answer else None,
            "most_seen": passed and passed.value,
            "fails_at": failed and failed.value,
            "limited_by": limited_by,
            "gave_way": failed and failed.gave_way,
            "broken": list(failed.broken if failed else ()),
            "unjudged": passed.levels_that_are("unjudged") if passed else [],
            "interrupted": self.is_interrupted,
            "trials": [asdict(trial) for trial in self.trials],
        }

    def _next_value(self) -> float | None:
        if not self.trials:
            return self.range.start
        last = self.trials[-1]
        if len(self._at(last.value)) > 1 and not self._is_settled(last):
            return last.value
        passed, failed = self.bracket
        value = self._between(passed.value if passed else None, failed.value if failed else None)
        if value is not None and not self._at(value):
            return value
        return next((t.value for t in (passed, failed) if t and not self._is_settled(t)), None)

    def _between(self, low: float | None, high: float | None) -> float | None:
        if high is None:
            return self.range.nearest(max((low or 0) * 2, self.range.step))
        if low is None:
            return self.range.nearest(high / 2)
        return self.range.nearest((low + high) / 2) if high - low > low * self.precision else None

    def _is_settled(self, latest: Trial) -> bool:
        can_be_longer = self._duration_for(latest.value) > latest.duration_s * _MIN_LENGTHENING
        if latest.passed and latest.too_few and can_be_longer:
            return False
        return (
            sum(trial.passed == latest.passed for trial in self._at(latest.value))
            >= _TRIALS_TO_AGREE
        )

    def _duration_for(self, value: float) -> float:
        needed_s = max((trial.needed_s for trial in self._at(value)), default=0) * _DURATION_MARGIN
        return max(self.duration_s, min(round(needed_s, 1), self.max_duration_s))

    def _at(self, value: float) -> list[Trial]:
        return [trial for trial in self.trials if trial.value == value]

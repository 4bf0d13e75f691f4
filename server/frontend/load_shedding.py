"""Load shedding: when its clients cost more than a tick has time for, each of them gets less."""

from typing import NamedTuple

from hordegrid.netcode.replication.wire.codec import MAX_FRAME_PERIODS
from hordegrid.server.logs import log_event

OVERLOADED = "the server is overloaded, and takes no new clients for now"
JOINS_PER_TICK, _BUSY_JOINS_PER_TICK = 8, 2
"""A join takes over half a millisecond, so only a tick that is half idle has room for many."""


class Level(NamedTuple):
    frame_periods: int
    view_share: float
    refuses_joins: bool = False


LEVELS = (
    Level(1, 1.0),
    Level(2, 1.0),
    Level(2, 0.75),
    Level(3, 0.6),
    Level(MAX_FRAME_PERIODS, 0.45),
    Level(MAX_FRAME_PERIODS, 0.3),
    Level(MAX_FRAME_PERIODS, 0.3, refuses_joins=True),
)
_LONGEST_FRAME_S = 0.25
"""Well inside the half second of silence after which a client tries to resume."""
_WINDOW_S = 0.25
_BUSY_SHARE = 0.9
_CALM_SHARE = 0.8
_IDLE_SHARE = 0.5
_LEAST_SENDING_SHARE = 0.15
"""Of the tick. Below this, shedding would cost the clients much and free little."""
_NEGLIGIBLE_SHARE = 0.02
_LONGEST_COUNTED_PERIODS = 2
"""One stall of the host must not look like an overload."""
_BUSY_WINDOWS, _CALM_WINDOWS = 4, 6
"""A window that is over full counts twice, because ticks are then falling behind."""
_PROBE_WINDOWS = 40
_MOST_GROWTH, _LEAST_GROWTH = 1.8, 1.2
"""How many times as much the sending costs, one level lower. Where only the least would fit, that
level is tried after a longer wait."""


class LoadShedder:
    """It is told what each tick took, and reads no clock."""

    def __init__(self, tick_rate: int, period_ticks: int) -> None:
        self.number = 0
        self.level = LEVELS[0]
        self.joins_per_tick = JOINS_PER_TICK
        self._tick_s = 1 / tick_rate
        self._most_periods = max(int(_LONGEST_FRAME_S * tick_rate / period_ticks), 1)
        self._window_ticks = max(round(_WINDOW_S * tick_rate), period_ticks)
        self._ticks = self._busy_windows = self._calm_windows = self._probe_windows = 0
        self._work_s = self._sending_s = 0.0

    def note_tick(self, work_s: float, sending_s: float) -> bool:
        """Return whether the level has changed."""
        before = self.number
        longest_s = _LONGEST_COUNTED_PERIODS * self._tick_s
        self._work_s += min(work_s, longest_s)
        self._sending_s += min(sending_s, longest_s)
        self._ticks += 1
        if self._ticks == self._window_ticks:
            window_s = self._ticks * self._tick_s
            self._end_window(self._work_s / window_s, self._sending_s / window_s)
            self._ticks, self._work_s, self._sending_s = 0, 0.0, 0.0
        return self.number != before

    def _end_window(self, busy_share: float, sending_share: float) -> None:
        self.joins_per_tick = JOINS_PER_TICK if busy_share < _IDLE_SHARE else _BUSY_JOINS_PER_TICK
        # Once it sheds, little sending is left, but every client still costs the world something.
        least_share = _NEGLIGIBLE_SHARE if self.number else _LEAST_SENDING_SHARE
        is_busy = busy_share > _BUSY_SHARE and sending_share > least_share
        world_share = busy_share - sending_share
        is_calm = world_share + sending_share * _MOST_GROWTH < _CALM_SHARE
        may_fit = world_share + sending_share * _LEAST_GROWTH < _BUSY_SHARE
        self._busy_windows = (self._busy_windows + 1 + (busy_share > 1)) * is_busy
        self._calm_windows = (self._calm_windows + 1) * (
            is_calm or sending_share < _NEGLIGIBLE_SHARE
        )
        self._probe_windows = (self._probe_windows + 1) * may_fit
        if self._busy_windows >= _BUSY_WINDOWS:
            self._go_to(min(self.number + 1, len(LEVELS) - 1))
        elif self._calm_windows >= _CALM_WINDOWS or self._probe_windows >= _PROBE_WINDOWS:
            self._go_to(max(self.number - 1, 0))

    def _go_to(self, number: int) -> None:
        self._busy_windows = self._calm_windows = self._probe_windows = 0
        if number != self.number:
            periods = min(LEVELS[number].frame_periods, self._most_periods)
            self.number, self.level = number, LEVELS[number]._replace(frame_periods=periods)
            log_event("overload_level", number=number, **self.level._asdict())

"""The fixed time step: when ticks are due, and whether the server or its host made one late."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass

from hordegrid.netcode.common import scaled_time

MAX_CATCH_UP_TICKS = 6
"""After a stall, this many ticks run back to back. Any more are skipped."""
_EVENT_LOOP_MARGIN_S = 0.0015
"""The event loop's timers are only good to a millisecond, so a blocking sleep ends the wait."""
_MIN_IDLE_S = 0.004
"""Other work waits if the next tick is due sooner than this."""
_MIN_GAP_S = 0.001
"""Other work may take this long after every tick, so that an overloaded server still answers."""


@dataclass(frozen=True)
class Timing:
    """One tick. `host_lateness_s` is None if the loop was busy, not asleep, when it fell due."""

    work_s: float
    cpu_s: float
    latency_s: float
    own_latency_s: float  # what the latency would have been had every timer fired on time
    host_lateness_s: float | None
    skipped: int


def busy_s(work_s: float, cpu_s: float) -> float:
    """Return what a tick counts as when shedding load. On a slowed clock, processes share cores."""
    return work_s if scaled_time.scale() == 1 else cpu_s


class TickDeadlines:
    """Absolute deadlines: tick n is due at `epoch_s + n / tick_rate`. It reads no clock."""

    def __init__(self, tick_rate: float, first_tick: int, now_s: float) -> None:
        self.period_s = 1 / tick_rate
        self.epoch_s = now_s - first_tick * self.period_s
        self._own_end_s = now_s

    def due_s(self, tick: int) -> float:
        return self.epoch_s + tick * self.period_s

    def skip_if_behind(self, tick: int, now_s: float) -> int:
        """Skip the periods that are too far behind to catch up, and return how many."""
        skipped = max(0, int((now_s - self.due_s(tick)) / self.period_s) - MAX_CATCH_UP_TICKS)
        self.epoch_s += skipped * self.period_s
        return skipped

    def own_latency_s(self, due_s: float, own_delay_s: float, work_s: float) -> float:
        """Return a tick's latency on an ideal host, where only the server's work delays it."""
        self._own_end_s = max(due_s, self._own_end_s) + own_delay_s + work_s
        return self._own_end_s - due_s


class TickClock:
    """Paces ticks on the event loop, which serves HTTP in between."""

    def __init__(self, tick_rate: int, first_tick: int) -> None:
        real_rate = tick_rate * scaled_time.scale()
        self.deadlines = TickDeadlines(real_rate, first_tick, time.perf_counter())
        self.last_tick_s = time.perf_counter()
        self._tick_done = asyncio.Event()
        self._gap_began = asyncio.Event()
        self._queues: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._waiting = 0
        self._is_stopped = False
        self._due_s = self._started_s = self._gap_ends_s = self.last_tick_s
        self._cpu_s = time.process_time()
        self._own_delay_s = 0.0
        self._host_lateness_s: float | None = None
        self._skipped = 0

    @property
    def epoch_s(self) -> float:
        """Return when tick 0 would have been due, by `scaled_time`. All else here is real time."""
        return self.deadlines.epoch_s * scaled_time.scale()

    async def wait_for(self, tick: int) -> None:
        # A tick keeps the due time that it had before any skipping, so a stall counts in full.
        self._due_s = due_s = self.deadlines.due_s(tick)
        idle_s, idle_cpu_s = time.perf_counter(), time.process_time()
        self._gap_ends_s = max(due_s - _MIN_IDLE_S, idle_s + _MIN_GAP_S)
        self._gap_began.set()
        self._gap_began.clear()
        await asyncio.sleep(max(0, due_s - idle_s - _EVENT_LOOP_MARGIN_S))
        while self._waiting and time.perf_counter() < self._gap_ends_s:  # noqa: ASYNC110
            await asyncio.sleep(0)
        woke_s, handlers_cpu_s = time.perf_counter(), time.process_time() - idle_cpu_s
        if woke_s < due_s:
            time.sleep(due_s - woke_s)  # noqa: ASYNC251
        self._started_s = time.perf_counter()
        late_s = max(0, self._started_s - max(due_s, idle_s))
        # Lateness is put down to the loop's other work first, so that the host never hides it.
        self._own_delay_s = (
            late_s if idle_s >= due_s else min(late_s, handlers_cpu_s) * (woke_s > due_s)
        )
        self._host_lateness_s = late_s - self._own_delay_s if idle_s < due_s else None
        self._skipped = self.deadlines.skip_if_behind(tick, self._started_s)

    def finish(self) -> Timing:
        self.last_tick_s = time.perf_counter()
        cpu_s = time.process_time()
        work_s = self.last_tick_s - self._started_s
        spent_cpu_s = cpu_s - self._cpu_s
        self._cpu_s = cpu_s
        self._tick_done.set()
        self._tick_done.clear()
        return Timing(
            work_s=work_s,
            cpu_s=spent_cpu_s,
            latency_s=self.last_tick_s - self._due_s,
            own_latency_s=self.deadlines.own_latency_s(self._due_s, self._own_delay_s, work_s),
            host_lateness_s=self._host_lateness_s,
            skipped=self._skipped,
        )

    async def wait_for_idle(self, queue: object = None, *, whole_gap: bool = False) -> None:
        """Return when a millisecond or two of other work would not hold up a tick.

        Callers go one at a time, so each sees the time that the last one took. The queues take
        turns, so a long one delays no other. Longer work asks for the `whole_gap` after a tick.
        """
        self._waiting += 1
        try:
            async with self._queues[queue]:
                await asyncio.sleep(0)  # the next in the queue must find it taken, and wait
                while not self._is_stopped and (
                    whole_gap or time.perf_counter() >= self._gap_ends_s
                ):
                    await self._gap_began.wait()
                    whole_gap = False
        finally:
            self._waiting -= 1

    def stop(self) -> None:
        """Let other work go on without waiting, since there may be no further tick."""
        self._is_stopped = True
        self._gap_began.set()

    async def next_tick(self) -> None:
        """Return when a tick has just ended."""
        await self._tick_done.wait()

"""A fixed pool of chunks, without any I/O: it gives orders, and is handed what arrives."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from hordegrid.netcode.terrain.reach import Outlook, Reach
from hordegrid.netcode.terrain.wire import LET_GO
from hordegrid.spatial.jit import Column, Record

MAX_LOADS = 32
"""Orders that are open at once. The rest wait here, where they can still change places."""
RETRY_AFTER_S = 0.25

Decoder = Callable[[int, int, Any], Any]
"""From a chunk, its level and what arrived, to a slot's content. ValueError means damage."""


class Held(NamedTuple):
    slot: int
    level: int


class Outcome(NamedTuple):
    chunk: int
    level: int
    content: Any  # or the ValueError
    waited_s: float | None  # None if it came unasked


class _Load(NamedTuple):
    level: int
    ordered_s: float


class ChunkPool:
    """It writes only into `slots`, `is_whole` ([row, column]: held at level 0) and `counts`."""

    def __init__(
        self, reach: Reach, slots: Column, is_whole: Column, counts: Record, decode: Decoder
    ) -> None:
        self.slots, self.counts = slots, counts
        self.held: OrderedDict[int, Held] = OrderedDict()  # the least recently used comes first
        self.resize(reach)
        self._is_whole, self._decode = is_whole.reshape(-1), decode
        self._is_whole[:] = False
        self._free = list(reversed(range(len(slots))))
        self._wanted: dict[int, int] = {}
        self._demanded: dict[int, int] = {}
        self._missing: deque[int] = deque()
        self._loads: dict[int, _Load] = {}
        self._arrived: dict[int, tuple[int, Any]] = {}
        self._retry_at_s: dict[int, float] = {}
        self._orders: dict[int, int] = {}

    @property
    def use(self) -> float:
        return len(self.held) / len(self.slots)

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to decode or order until something arrives or moves."""
        can_order = self._missing and len(self._loads) < MAX_LOADS
        return not (self._arrived or self._orders or self._retry_at_s or can_order)

    def resize(self, reach: Reach) -> None:
        """Take other radii from the next `aim` on, or raise ValueError."""
        if len(self.slots) < (needed := reach.chunks_within(reach.load_radii[0])):
            raise ValueError(
                f"a pool of {len(self.slots):,} chunks is too small for a view of"
                f" {reach.view_radius:g} m: it needs {needed:,}"
            )
        self.reach = reach

    def aim(self, outlook: Outlook) -> None:
        """Want what lies round a viewer, as far as it fits, and cancel what has been outrun."""
        levels, kept = self.reach.wants(outlook)
        self._wanted = dict(islice(levels.items(), len(self.slots)))
        for chunk in (*kept, *reversed(self._wanted)):
            if chunk in self.held:
                self.held.move_to_end(chunk)
        for chunk in self._loads.keys() - kept - self._wanted.keys():
            self._cancel(chunk)
        self._missing = deque(filter(self._is_missing, self._demanded | self._wanted))

    def demand(self, chunk: int, level: int) -> None:
        """Want a chunk before all others, wherever it lies, until `withdraw`."""
        self._demanded[chunk] = level
        self._missing.appendleft(chunk)

    def withdraw(self, chunk: int) -> None:
        del self._demanded[chunk]
        if chunk in self._loads and chunk not in self._wanted:
            self._cancel(chunk)

    def take_orders(self, now_s: float, most: int | None = None) -> dict[int, int]:
        """Return a level or LET_GO for each chunk. It overrides that chunk's earlier order."""
        for chunk in [chunk for chunk, at_s in self._retry_at_s.items() if at_s <= now_s]:
            del self._retry_at_s[chunk]
            self._missing.appendleft(chunk)
        while self._missing and len(self._loads) < MAX_LOADS:
            if self._is_missing(chunk := self._missing.popleft()):
                self._orders[chunk] = level = self._level_wanted(chunk)
                self._loads[chunk] = _Load(level, now_s)
        return {chunk: self._orders.pop(chunk) for chunk in list(self._orders)[:most]}

    def receive(self, chunk: int, level: int, data: Any) -> None:
        """Take an answer, or a new version. The old version is not used from here on."""
        load = self._loads.get(chunk)
        if load or chunk in self.held or chunk in self._arrived:
            if not (load and load.level == level):
                self._vacate(chunk)
            self._arrived[chunk] = level, data

    def decode(self, most: int, now_s: float) -> Iterator[Outcome]:
        """Decode some of what has arrived, those that are wanted in full first."""
        for chunk in sorted(self._arrived, key=lambda each: self._level_wanted(each) != 0)[:most]:
            (level, data), waited_s = self._arrived.pop(chunk), None
            if (load := self._loads.get(chunk)) and level <= load.level:
                waited_s = now_s - self._loads.pop(chunk).ordered_s
            try:
                content = self._decode(chunk, level, data)
            except ValueError as error:
                self.counts["damaged"] += 1
                self.fail(chunk, now_s)
                yield Outcome(chunk, level, error, None)
            else:
                self._store(chunk, level, content)
                yield Outcome(chunk, level, content, waited_s)

    def fail(self, chunk: int, now_s: float) -> None:
        """Forget a chunk that could not be had, and order it again after a pause."""
        self.invalidate(chunk)
        self._retry_at_s[chunk] = now_s + RETRY_AFTER_S

    def invalidate(self, chunk: int) -> None:
        """Forget a chunk, and whatever is on its way. It is ordered again if it is wanted."""
        self._let_go(chunk)
        if self._is_missing(chunk):
            self._missing.appendleft(chunk)

    def _store(self, chunk: int, level: int, content: Any) -> None:
        self.counts["loads"] += 1
        self._vacate(chunk)
        if not self._free:
            victim = next((each for each in self.held if each not in self._wanted), None)
            self.counts["evictions"] += victim is not None
            self._let_go(chunk if victim is None else victim)
        if self._free:
            self.held[chunk] = Held(slot := self._free.pop(), level)
            self.slots[slot], self._is_whole[chunk] = content, level == 0
            if self._is_missing(chunk):
                self._missing.appendleft(chunk)

    def _cancel(self, chunk: int) -> None:
        # A refinement is left to finish: to let go of it would be to let go of the coarse copy.
        if chunk not in self.held and chunk not in self._demanded and chunk not in self._arrived:
            self.counts["cancelled"] += 1
            self._let_go(chunk)

    def _let_go(self, chunk: int) -> None:
        self._vacate(chunk)
        self._loads.pop(chunk, None)
        self._arrived.pop(chunk, None)
        self._orders[chunk] = LET_GO

    def _vacate(self, chunk: int) -> None:
        if held := self.held.pop(chunk, None):
            self._free.append(held.slot)
            self._is_whole[chunk] = False

    def _level_wanted(self, chunk: int) -> int:
        levels = [each[chunk] for each in (self._wanted, self._demanded) if chunk in each]
        return min(levels, default=LET_GO)

    def _is_missing(self, chunk: int) -> bool:
        level = self._level_wanted(chunk)
        if level == LET_GO or chunk in self._retry_at_s:
            return False
        if chunk in self._arrived and self._arrived[chunk][0] <= level:
            return False
        copies = self.held.get(chunk), self._loads.get(chunk)
        return not any(copy and copy.level <= level for copy in copies)

"""The world's map, as it is streamed to clients."""

from typing import Any

import numpy as np

from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.terrain.source import CLIENTS_PER_TICK, TerrainSource
from hordegrid.server.frontend.interfaces import StreamedMap, WorldPort

MAX_WAIT_S, MAX_WAIT_RTTS = 1.0, 4
"""After a jump, terrain comes first and the view waits for it for at most the sum of these."""


class TerrainFeed(TerrainSource):
    """A terrain source that follows the live map's changes, and the players' jumps, by itself."""

    def __init__(
        self, streamed: StreamedMap, channels: ChannelPool, sender: Sender, world: WorldPort
    ) -> None:
        super().__init__(streamed.tiles, streamed.tile, channels, sender)
        self._changes, self._version = streamed.changes, streamed.changes.version
        self._sender = sender
        self._world = world
        self._has_jumped_or_died = sender.views["has_jumped_or_died"]
        self._next_slot = 0
        self._has_requested: set[int] = set()
        self._wait_ticks_left: dict[int, int] = {}  # by slot

    def close(self, slot: int) -> None:
        super().close(slot)
        self._has_requested.discard(slot)
        self._wait_ticks_left.pop(slot, None)

    def receive(self, slot: int, message: Any) -> None:
        super().receive(slot, message)
        view = self._sender.views[slot]
        if view["waits_for_terrain"] != self.can_prefetch(slot):
            self._world.set_waits_for_terrain(slot, self.can_prefetch(slot))
        if slot not in self._has_requested:  # A player's first view is as urgent as any later one.
            self._has_requested.add(slot)
            view["has_jumped_or_died"] |= view["player_row"] != NONE

    def serve(self) -> None:
        """Call it after the views have been centred, and before the send passes."""
        if self._version != self._changes.version:
            self.note_changes(self._changes.changed_since(self._version), self._changes.version)
            self._version = self._changes.version
        self._count_down_waits()
        for slot in self._next_jumps():
            self._has_jumped_or_died[slot] = False
            if slot in self._has_requested:
                is_dead = self._sender.views["player_row"][slot] == NONE
                (self._on_death if is_dead else self._on_jump)(slot)
        super().serve()

    def _next_jumps(self) -> list[int]:
        """Slots take turns, so that players who jump on every tick keep nobody else waiting."""
        flagged = self._has_jumped_or_died.nonzero()[0]
        if len(flagged) > CLIENTS_PER_TICK:
            flagged = np.roll(flagged, -flagged.searchsorted(self._next_slot))[:CLIENTS_PER_TICK]
            self._next_slot = flagged[-1] + 1
        return list(flagged.tolist())

    def _on_death(self, slot: int) -> None:
        """A player that died straight after a jump is still shown where it died, first."""
        view = self._sender.views[slot]
        if view["is_waiting"]:
            self._on_jump(slot)
        elif self.can_prefetch(slot) and (point := self._world.respawn_point(slot)):
            self.prefetch(slot, *point, int(view["radius"]))

    def _on_jump(self, slot: int) -> None:
        place = self._sender.views[["player_x", "player_y", "radius"]][slot].item()
        if not (self.is_prefetching(slot) or len(self.unsent_chunks(slot, *place))):
            self._end_wait(slot)
            return
        if self.can_prefetch(slot):
            self.prefetch(slot, *place)
        self.set_urgent(slot, True)
        wait_s = MAX_WAIT_S + MAX_WAIT_RTTS * self._sender.rtt_s(slot)
        self._wait_ticks_left.setdefault(slot, round(wait_s * self._sender.tick_rate))

    def _count_down_waits(self) -> None:
        for slot, ticks_left in list(self._wait_ticks_left.items()):
            self._wait_ticks_left[slot] = ticks_left - 1
            has_loaded = self.can_prefetch(slot) and not self.is_prefetching(slot)
            if not ticks_left or (has_loaded and not self._has_jumped_or_died[slot]):
                self._end_wait(slot)

    def _end_wait(self, slot: int) -> None:
        self._wait_ticks_left.pop(slot, None)
        self.set_urgent(slot, False)
        self._world.end_wait_for_terrain(slot)

"""The players in a world: their slots, their messages, and the events that the game must handle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import msgpack
import numpy as np

from hordegrid.netcode.channels.channel import MessageLimitError, framed, pack_message
from hordegrid.netcode.channels.shape import shape_of
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.scenario.declarations import Declarations, ProtocolNeed
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state.entities import PLAYER_KIND
from hordegrid.server.state.placement import Placement
from hordegrid.server.state.players.outbox import BEHIND_BYTES, MAX_OUTBOX_BYTES, Outbox
from hordegrid.server.state.players.player import Player
from hordegrid.server.state.players.respawns import Respawns
from hordegrid.server.state.players.tables import COMMAND, PLAYER, PLAYER_STATE, player_speed
from hordegrid.server.state.population import Population
from hordegrid.spatial.jit import Column, Records, records

TOO_FAR_BEHIND = "the client fell too far behind on the game's messages"
_HEAD_BYTES = len(framed(b""))
# A unit of work takes about a microsecond, as it does in frontend/message_reader.py.
_WORK_PER_SEND, _VALUES_PER_WORK, _BYTES_PER_WORK, _RECIPIENTS_PER_WORK = 12, 4, 1024, 2


class PlayerEvent(NamedTuple):
    name: str  # of the game's handlers that it is for
    player: Player
    arguments: tuple[Any, ...] = ()


class Roster:
    """Everything that comes from outside the world passes here, so a recording can repeat it."""

    def __init__(
        self,
        scenario: Scenario,
        declarations: Declarations,
        protocol: ProtocolNeed,
        population: Population,
        placement: Placement,
        slots: int,
    ) -> None:
        self.scenario, self.declarations, self.protocol = scenario, declarations, protocol
        self.population = population
        self.table, self.commands = records(slots, PLAYER), records(slots, COMMAND)
        self.table["id"] = NO_ENTITY
        self.states = records(slots, PLAYER_STATE)
        self.is_present = np.zeros(slots, np.bool_)
        """By slot, whether its player's join has been handled."""
        self.controls, self.last_controls = np.zeros((2, slots), np.int64)
        """The game's own buttons and axes, on this tick and on the one before."""
        self.slots_used = 0
        self.by_slot: dict[int, Player] = {}
        self.slots: dict[Player, int] = {}
        self.present: dict[int, Player] = {}
        """By id, those whose join has been handled and whose leave has not."""
        self.outboxes: dict[int, Outbox] = {}
        """By slot, those that hold messages. One outlasts its player, for a kick's last words."""
        self.sender: Player | None = None
        """The player whose message the game is handling."""
        self.direct_sends = 0
        """The messages queued for players, apart from those that a handler relayed to others."""
        self.on_unsendable: Callable[[MessageLimitError], None] | None = None
        """If set, it is told of a message that passes a limit, and `send` does not raise."""
        self.kicked: dict[int, str] = {}
        """By slot, the reasons of kicks that the server has yet to carry out."""
        self.respawns = Respawns(self, placement)
        self.on_removed: Callable[[Player], None] = lambda player: None
        """It is told of each player once the game has handled its leave."""
        self.journal: list[list[Any]] | None = None
        """While recording, what has reached the world from outside since it was last emptied."""
        self._events: list[PlayerEvent] = []
        self._relayed_bytes: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._sending_work: Counter[int] = Counter()
        self._last_frame, self._last_packing_work = b"", 0
        self.unspawned: set[Player] = set()
        self._removed_ids: list[int] = []

    @property
    def tick(self) -> int:
        return self.population.count("tick")

    @property
    def used_table(self) -> Records:
        return self.table[: self.slots_used]

    @property
    def used_commands(self) -> Records:
        return self.commands[: self.slots_used]

    @property
    def present_ids(self) -> Column:
        return np.asarray(self.used_table["id"][self.is_present[: self.slots_used]])

    def join(
        self,
        slot: int,
        client_id: int,
        game_data: bytes,
        xy: Column | None = None,
        saved_data: bytes = b"",
    ) -> Player:
        """`saved_data` is its `data` as msgpack, if it has any."""
        data = dict(msgpack.unpackb(saved_data, strict_map_key=False)) if saved_data else {}
        self.record("join", slot, client_id, game_data, saved_data)
        start = self.respawns.spawn_point(slot) if xy is None else xy
        entity = int(self.population.spawn(PLAYER_KIND, start)[0])
        player = Player(self, entity, client_id, game_data, data)
        self.table[slot] = records(1, PLAYER)[0]
        self.table["id"][slot] = entity
        self.table["speed"][slot] = player_speed(player.speed, self.scenario.world.tick_rate)
        self.states[slot] = records(1, PLAYER_STATE)[0]
        self.states["tracked"][slot] = self.states["used_attack"][slot] = NO_ENTITY
        self._occupy(slot, player)
        self.unspawned.add(player)
        if self.scenario.players.hold:
            self.respawns.hold(player)
        self._events.append(PlayerEvent("join", player))
        return player

    def leave(self, slot: int) -> None:
        self.record("leave", slot)
        self._events.append(PlayerEvent("leave", self._vacate(slot)))

    def transfer(self, slot: int, new_slot: int, game_data: bytes) -> Player:
        """Give a player to another connection. The messages that the old one was due are lost."""
        self.record("transfer", slot, new_slot, game_data)
        player = self._change_slot(slot, new_slot)
        player.game_data = game_data
        self._events.append(PlayerEvent("reconnect", player))
        return player

    def move(self, slot: int, new_slot: int) -> None:
        """Follow a player's client to another gateway. The game is not told."""
        self.record("move", slot, new_slot)
        self._change_slot(slot, new_slot)

    def retune(self, scenario: Scenario) -> None:
        """Players that have the old scenario's speed or health get the new one's."""
        old, new, self.scenario = self.scenario.players, scenario.players, scenario
        for player in self.slots if (old.speed, old.health) != (new.speed, new.health) else ():
            if player.speed == old.speed:
                player.speed = new.speed
            if player.max_health == old.health:
                player.max_health = new.health

    def _change_slot(self, slot: int, new_slot: int) -> Player:
        tables = self.table, self.states, self.is_present
        rows = [table[slot].copy() for table in tables]  # The two slots may be the same.
        player = self._vacate(slot)
        for table, row in zip(tables, rows, strict=True):
            table[new_slot] = row
        self.outboxes.pop(slot, None)
        player._outbox = Outbox()  # noqa: SLF001
        self._occupy(new_slot, player)
        return player

    def _occupy(self, slot: int, player: Player) -> None:
        self.by_slot[slot], self.slots[player] = player, slot
        self.commands[slot] = (0, 1)
        self.controls[slot] = self.last_controls[slot] = 0
        self.slots_used = max(self.slots_used, slot + 1)

    def _vacate(self, slot: int) -> Player:
        self.table["id"][slot], self.is_present[slot] = NO_ENTITY, False
        self.kicked.pop(slot, None)
        self._relayed_bytes.pop(slot, None)
        self._sending_work.pop(slot, None)
        player = self.by_slot.pop(slot)
        del self.slots[player]
        return player

    def deliver(self, slot: int, message: Any, packed: bytes | None = None) -> None:
        """`packed` is the message as it arrived. Packed again, it might pass the size limit."""
        if self.journal is not None:
            self.record("deliver", slot, packed or pack_message(message))
        self._events.append(PlayerEvent("message", self.by_slot[slot], (message,)))

    def send(self, players: Collection[Player], message: Any) -> bool:
        """Pack a message once, and queue it for each player. See `Player.send`."""
        try:
            packed = pack_message(message)
        except MessageLimitError as error:
            if not self.on_unsendable:
                raise
            self.on_unsendable(error)
            return False
        # A game may send one message to each player in turn. They then share one copy of it.
        if len(packed) != len(self._last_frame) - _HEAD_BYTES or not self._last_frame.endswith(
            packed
        ):
            self._last_frame, self._last_packing_work = framed(packed), _packing_work(packed)
        frame = self._last_frame
        if self.sender in self.slots:
            work = self._last_packing_work + len(players) // _RECIPIENTS_PER_WORK
            self._sending_work[self.slots[self.sender]] += work
        self.direct_sends += self.sender in players if self.sender else len(players)
        slots, outboxes = self.slots, self.outboxes
        for player in players:
            if (slot := slots.get(player)) is not None:
                outboxes[slot] = outbox = player._outbox  # noqa: SLF001
                if outbox.add(frame) > BEHIND_BYTES:
                    self._on_behind(slot, len(frame))
        return True

    def broadcast(self, message: Any) -> bool:
        return not self.present or self.send(self.present.values(), message)

    def take_relayed_bytes(self, slot: int) -> int:
        """Return the most that a player's messages have added to any one client that is behind."""
        return max(self._relayed_bytes.pop(slot, {}).values(), default=0)

    def take_sending_work(self, slot: int) -> int:
        """Return what it took to pack and queue all that a player's messages made the game send."""
        return self._sending_work.pop(slot, 0)

    def once_spawned(self, player: Player, change: Callable[[], None]) -> None:
        if player in self.unspawned and not player.is_alive:
            self.population.after_spawns.append(change)
        else:
            change()

    def record(self, *call: Any) -> None:
        if self.journal is not None:
            self.journal.append(list(call))

    def take_events(self) -> list[PlayerEvent]:
        """Return what the game is to handle now. A player's events wait until it has spawned."""
        due = [event for event in self._events if event.player not in self.unspawned]
        self._events = [event for event in self._events if event.player in self.unspawned]
        return due

    def take_outgoing(self) -> Iterator[tuple[int, list[bytes]]]:
        """Yield each slot that the game has sent to, with its packed messages."""
        while self.outboxes:
            slot, outbox = self.outboxes.popitem()
            yield slot, outbox.take_all()

    def admit(self, player: Player) -> None:
        """Call this just before the game handles a player's join."""
        self.present[player.id] = player
        if player in self.slots:
            self.is_present[self.slots[player]] = True

    def remove(self, player: Player) -> None:
        """Take a player out of the world for good, once the game has handled its leave."""
        del self.present[player.id]
        self.respawns.forget(player)
        self.population.despawn(np.array([player.id]))
        self._removed_ids.append(player.id)
        self.on_removed(player)

    def after_spawns(self) -> None:
        """Call this once the tick's spawns and removals have been applied."""
        self.unspawned.clear()
        if self.declarations.has_controls:
            self.last_controls[:] = self.controls
        self.respawns.note_removals(set(self._removed_ids))
        if self._removed_ids:
            self.population.release_rows(np.array(self._removed_ids[::-1], np.int64))
            self._removed_ids = []

    def _on_behind(self, slot: int, added_bytes: int) -> None:
        if self.outboxes[slot].size_bytes > MAX_OUTBOX_BYTES:
            self.kicked.setdefault(slot, TOO_FAR_BEHIND)
        elif self.sender in self.slots:
            self._relayed_bytes[self.slots[self.sender]][slot] += added_bytes


def _packing_work(packed: bytes) -> int:
    values = shape_of(packed).values
    return _WORK_PER_SEND + values // _VALUES_PER_WORK + len(packed) // _BYTES_PER_WORK

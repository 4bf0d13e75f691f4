"""`Player`: what a game can read and change of one player."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.channels.channel import unpack_message
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.inputs import (
    MOVE_MASK,
    pack_attack,
    pack_move,
    with_axis,
    with_button,
)
from hordegrid.netcode.session.control_messages import reason_text
from hordegrid.server.scenario.model import MAX_HEALTH, MAX_SPEED_M_PER_S
from hordegrid.server.state import arguments
from hordegrid.server.state.change_ticks import mark_rows
from hordegrid.server.state.entities import HEALTH, ROW_MASK
from hordegrid.server.state.players.outbox import Outbox
from hordegrid.server.state.players.tables import MAX_TRACKED, player_speed
from hordegrid.spatial.jit import Column

if TYPE_CHECKING:
    from hordegrid.server.state.players.roster import Roster


class Player:
    """One player. It keeps its `id` and its fields through death, and is away until it respawns.

    Once it has left, calls that would steer it or reach its client do nothing.
    """

    def __init__(
        self, roster: "Roster", entity: int, client_id: int, game_data: bytes, data: dict[Any, Any]
    ) -> None:
        self.id, self.client_id, self.game_data = entity, client_id, game_data
        self._roster, self._data = roster, data
        self._outbox = Outbox()
        self._speed = roster.scenario.players.speed
        self._max_health = roster.scenario.players.health
        self._attacks = tuple(roster.scenario.attacks)
        self._home: tuple[float, float] | None = None

    def __repr__(self) -> str:
        return f"Player(id={self.id}, client_id={self.client_id})"

    @property
    def is_alive(self) -> bool:
        ids, row = self._roster.population.entities.id, self.id & ROW_MASK
        return row < len(ids) and int(ids[row]) == self.id

    @property
    def data(self) -> dict[Any, Any]:
        """What the database keeps under its client id. It must hold only what msgpack can."""
        return self._data

    @data.setter
    def data(self, data: dict[Any, Any]) -> None:
        if not isinstance(data, dict):
            raise ValueError(f"a player's data must be a dict, not a {type(data).__name__}")
        self._data = data

    @property
    def is_held(self) -> bool:
        return self.id in self._roster.respawns.held

    def hold(self) -> None:
        """Take it out of the world, until `enter`. Its client stays, and can send messages."""
        if self._slot is not None:
            self._roster.respawns.hold(self)

    def enter(self, xy: ArrayLike | None = None) -> None:
        """Bring a held or dead player into the world now: at a point, or where it would respawn."""
        scenario = self._roster.scenario
        point = None if xy is None else arguments.offsets(arguments.points(xy, scenario), 1)
        if self._slot is not None:
            self._roster.respawns.enter(self, point)

    @property
    def speed(self) -> float:
        """Metres a second. Its client is told, and predicts with it."""
        return self._speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if isinstance(speed, str | None) or not 0 <= speed <= MAX_SPEED_M_PER_S:
            raise ValueError(f"a speed must be from 0 to {MAX_SPEED_M_PER_S} m/s, not {speed!r}")
        self._speed = speed
        if (slot := self._slot) is not None:
            tick_rate = self._roster.scenario.world.tick_rate
            self._roster.table["speed"][slot] = player_speed(speed, tick_rate)

    @property
    def max_health(self) -> int:
        """Setting it keeps a player that is at full health there."""
        return self._max_health

    @max_health.setter
    def max_health(self, health: int) -> None:
        self._max_health = arguments.integers("max_health", health, 1, 1, MAX_HEALTH).item()
        if self._slot is not None:
            self._roster.once_spawned(self, self._apply_max_health)

    def _apply_max_health(self) -> None:
        entities, row = self._roster.population.entities, self.id & ROW_MASK
        if entities.fields[HEALTH, row] >= min(entities.max_health[row], self._max_health):
            entities.fields[HEALTH, row] = self._max_health
            mark_rows(entities, row)
        entities.max_health[row] = self._max_health

    @property
    def home(self) -> tuple[float, float] | None:
        """Where it respawns. With None, that is anywhere in the scenario's area."""
        return self._home

    @home.setter
    def home(self, xy: ArrayLike | None) -> None:
        if xy is None:
            self._home = None
        else:
            x, y = arguments.offsets(arguments.points(xy, self._roster.scenario), 1)[0].tolist()
            self._home = x, y
        if (slot := self._slot) is not None and not self.is_alive:
            self._roster.respawns.moved_slots.add(slot)

    @property
    def attacks(self) -> list[str]:
        """The scenario's attacks that it may use: at first, all. Assign a list to change them."""
        return list(self._attacks)

    @attacks.setter
    def attacks(self, names: Iterable[str]) -> None:
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise ValueError(f"attacks must be a list of names, not {names!r:.60}")
        known, names = list(self._roster.scenario.attacks), tuple(names)
        allowed = {arguments.choice("attack", name, known) for name in names}
        self._attacks = names
        if (slot := self._slot) is not None:
            barred = sum(1 << number for number in range(len(known)) if number not in allowed)
            self._roster.states["movement"]["barred_attacks"][slot] = barred

    @property
    def tracked(self) -> Column:
        if (slot := self._slot) is None:
            return np.zeros(0, np.int64)
        entries = self._roster.states["tracked"][slot]
        return np.asarray(entries[entries != NO_ENTITY])

    def track(self, ids: ArrayLike) -> None:
        """Keep these entities, in place of earlier ones, in its client's view at any distance."""
        wanted = np.setdiff1d(arguments.ids(ids), [NO_ENTITY, self.id])
        if len(wanted) > MAX_TRACKED or (wanted < 0).any():
            raise ValueError(f"a player tracks up to {MAX_TRACKED} entities, not {wanted!r:.60}")
        if (slot := self._slot) is not None:
            self._roster.protocol.use("player.track")
            # Those that stay keep their entries, so that its client does not see them leave.
            state = self._roster.states[slot]
            entries, added = state["tracked"], np.setdiff1d(wanted, state["tracked"])
            entries[~np.isin(entries, wanted)] = NO_ENTITY
            entries[np.flatnonzero(entries == NO_ENTITY)[: len(added)]] = added
            state["tracked_end"] = max(state["tracked_end"], len(wanted))

    def move(self, x: float, y: float) -> None:
        """Steer a player that has no client. A direction of length 1 or more is full speed."""
        self._set_input(pack_move(x, y), kept_bits=~MOVE_MASK)

    def attack(self, name: str, aim: tuple[float, float] = (1, 0)) -> None:
        """Have it attack on the next tick, if its cooldown allows."""
        scenario, tick = self._roster.scenario, self._roster.tick + 1
        bits = pack_attack(list(scenario.attacks), name, aim, tick, scenario.has_shots)
        self._set_input(bits, kept_bits=MOVE_MASK)

    def set_button(self, name: str, is_down: bool) -> None:
        """Hold or release one of the game's buttons, for a player that has no client."""
        if (slot := self._slot) is not None:
            controls, buttons = self._roster.controls, self._roster.declarations.buttons
            controls[slot] = with_button(int(controls[slot]), buttons, name, is_down)

    def set_axis(self, name: str, value: float) -> None:
        """Set one of the game's axes, from -1 to 1, for a player that has no client."""
        if (slot := self._slot) is not None:
            controls, axes = self._roster.controls, self._roster.declarations.axes
            controls[slot] = with_axis(int(controls[slot]), axes, name, value)

    def send(self, message: Any) -> bool:
        """Send its client anything that msgpack can carry. It arrives once, and in order.

        A message that passes a limit raises ValueError. Where that would let a player's message
        stop the server, the cause is logged instead, and the result is False.
        """
        return self._roster.send([self], message)

    def take_messages(self) -> list[Any]:
        """Return what was sent to a player that has no client."""
        return [unpack_message(packed) for packed in self._outbox.take_all()]

    def kick(self, reason: str) -> None:
        """Have the server disconnect its client, telling it why."""
        if (slot := self._slot) is not None:
            self._roster.kicked.setdefault(slot, reason_text(reason))

    @property
    def _slot(self) -> int | None:
        return self._roster.slots.get(self)

    def _set_input(self, bits: int, kept_bits: int) -> None:
        if (slot := self._slot) is not None:
            inputs = self._roster.commands["input"]
            inputs[slot] = int(inputs[slot]) & kept_bits | bits

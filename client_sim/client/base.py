"""The base class of `Client` and `Bot`: it reads one peer's replica and sets its inputs."""

from typing import Any

from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.client_sim.client.core import ClientCore, Status
from hordegrid.client_sim.client.terrain import Terrain
from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.netcode.replication.wire.inputs import (
    BUTTONS_MASK,
    INPUT_BYTES,
    MOVE_MASK,
    pack_attack,
    pack_move,
    with_axis,
    with_button,
)
from hordegrid.netcode.session.control_messages import Welcome
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column


class ClientBase:
    def __init__(self, core: ClientCore, peer: int) -> None:
        self._core, self._peer = core, peer

    @property
    def is_connected(self) -> bool:
        return self._core.peers[self._peer].status == Status.JOINED

    @property
    def is_resuming(self) -> bool:
        """Its link is down or its address has changed, but it is still the same player."""
        return self._peer in self._core.transport.resuming

    @property
    def resumes(self) -> int:
        """How often this connection has come back from that."""
        return self._core.peers[self._peer].resumes

    @property
    def client_id(self) -> int:
        return self._welcome.client_id

    @property
    def close_reason(self) -> str | None:
        """Why the connection ended, once it has."""
        return self._core.peers[self._peer].close_reason or None

    @property
    def tick(self) -> float:
        """The tick that the server is at now, by the client's estimate."""
        return self._core.replicas.server_tick(self._peer, scaled_time.now_s())

    @property
    def tick_rate(self) -> int:
        return self._welcome.tick_rate

    @property
    def grid(self) -> Grid:
        return self._core.replicas.grid

    @property
    def kinds(self) -> list[str]:
        """The names of monsters and projectiles, by their `kind` field. Players have -1."""
        return list(self._welcome.kinds)

    @property
    def attacks(self) -> list[str]:
        """The names of the attacks and then the projectiles, by a hit's `attack`."""
        return self._welcome.attacks + self._welcome.projectiles

    @property
    def protocol(self) -> int:
        """The version that the client and the server have agreed on."""
        return self._welcome.protocol

    @property
    def player_id(self) -> int | None:
        """The player's own entity, which it keeps through death. None for a spectator."""
        return self._welcome.player_id

    @property
    def position(self) -> tuple[float, float]:
        """The player's position, predicted from its inputs, or the centre of a spectator's view."""
        terrain = self._core.terrain if self._welcome.map else None
        return self._core.replicas.own_position(self._peer, scaled_time.now_s(), terrain)

    @property
    def terrain(self) -> Terrain | None:
        """The part of the map that it holds. None in a world without a map."""
        return Terrain(self._core.terrain, self._peer) if self._welcome.map else None

    @property
    def granted_radius(self) -> float:
        """The radius that is kept up to date. It shrinks when the byte budget is too small."""
        return int(self._core.replicas.states["granted"][self._peer]) / UNITS_PER_M

    def entities(self, tick: float | None = None) -> dict[str, Column]:
        """Return the replica at a tick: `id`, `x`, `y` in metres, traits and fields."""
        return self._core.replicas.entities(self._peer, self.tick if tick is None else tick)

    def move(self, x: float, y: float) -> None:
        """Steer the player until the next call. A direction of length 1 or more is full speed."""
        self._set_input(pack_move(x, y), ~MOVE_MASK)

    def attack(
        self, name: str, aim: tuple[float, float] = (1, 0), tick: float | None = None
    ) -> None:
        """Use one of the scenario's attacks. `tick` is the one being drawn, by default now."""
        seen_tick = self.tick if tick is None else tick
        has_fine_aim = self._welcome.input_bytes > INPUT_BYTES
        self._set_input(
            pack_attack(self._welcome.attacks, name, aim, seen_tick, has_fine_aim), MOVE_MASK
        )

    def set_button(self, name: str, is_down: bool) -> None:
        """Hold or release one of the game's buttons. However short a press is, it is sent."""
        self._check_playing()
        state = self._core.replicas.states[self._peer]
        held = with_button(int(state["held_controls"]), self._welcome.buttons, name, is_down)
        state["pressed_controls"] |= held & ~state["held_controls"] & BUTTONS_MASK
        state["held_controls"] = held

    def set_axis(self, name: str, value: float) -> None:
        """Set one of the game's axes, from -1 to 1, until the next call."""
        self._check_playing()
        state = self._core.replicas.states[self._peer]
        state["held_controls"] = with_axis(
            int(state["held_controls"]), self._welcome.axes, name, value
        )

    def send(self, message: Any) -> None:
        """Send the game module anything that msgpack can carry. It arrives once, and in order."""
        self._check_playing()
        self._check_connected()
        self._core.send(self._peer, message)

    @property
    def _welcome(self) -> Welcome:
        welcome = self._core.peers[self._peer].welcome
        assert welcome is not None
        return welcome

    def _set_input(self, bits: int, keep_mask: int) -> None:
        self._check_playing()
        inputs = self._core.replicas.next_inputs
        inputs[self._peer] = int(inputs[self._peer]) & keep_mask | bits

    def _check_playing(self) -> None:
        if self.player_id is None:
            raise ValueError("a spectator has no player")

    def _check_connected(self) -> None:
        if not self.is_connected:
            raise ClientError(self.close_reason)

"""The part of `World` that deals with its players."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hordegrid.netcode.replication.wire.inputs import FULL_STICK, MAX_BUTTONS
from hordegrid.server.api.base import WorldBase
from hordegrid.server.snapshot.game_state import pack_state
from hordegrid.server.state import arguments
from hordegrid.server.state.players.player import Player
from hordegrid.spatial.jit import Column


class PlayerCalls(WorldBase):
    @property
    def players(self) -> dict[int, Player]:
        """By entity id, the dead included."""
        return dict(self._sim.roster.present)

    @property
    def inputs(self) -> dict[str, Column]:
        """Each player's `id`, and the game's own buttons and axes as they are on this tick."""
        ids, controls, _ = self._controls()
        buttons, axes = self._sim.declarations.buttons, self._sim.declarations.axes
        columns = {name: controls >> number & 1 != 0 for number, name in enumerate(buttons)}
        for number, name in enumerate(axes):
            steps = (controls >> MAX_BUTTONS + 8 * number).astype(np.int8)
            columns[name] = np.maximum(steps / FULL_STICK, -1)
        return {"id": ids} | columns

    def pressed(self, button: str) -> Column:
        """Return the ids of the players whose button went down on this tick."""
        number = arguments.choice("button", button, list(self._sim.declarations.buttons))
        ids, controls, last_controls = self._controls()
        return np.asarray(ids[(controls & ~last_controls) >> number & 1 != 0])

    def _controls(self) -> tuple[Column, Column, Column]:
        roster = self._sim.roster
        slots = np.flatnonzero(roster.is_present[: roster.slots_used])
        return roster.table["id"][slots], roster.controls[slots], roster.last_controls[slots]

    def broadcast(
        self, message: Any, to: Iterable[Player | int] | Player | int | None = None
    ) -> bool:
        """Send a message, which is packed only once, to all or to some. See `Player.send`.

        `to` holds players or their ids. Ids of anything but a player are passed over.
        """
        roster = self._sim.roster
        if to is None:
            return roster.broadcast(message)
        listed: Any = to if isinstance(to, Iterable) else [to]
        if not isinstance(listed, np.ndarray):
            listed = [getattr(each, "id", each) for each in listed]
        ids = roster.present.keys() & arguments.ids(listed, "to").tolist()
        return roster.send([roster.present[entity] for entity in sorted(ids)], message)

    def add_player(
        self,
        at: tuple[float, float] | None = None,
        *,
        client_id: int = 0,
        game_data: bytes = b"",
        data: dict[Any, Any] | None = None,
    ) -> Player:
        """Add a player that has no client, between steps. `on_join` sees it on the second after."""
        self._check_between_steps()
        roster = self._sim.roster
        slot = next((s for s in range(len(roster.table)) if s not in roster.by_slot), None)
        if slot is None:
            raise ValueError(f"the world has its {len(roster.table)} players: raise max_players")
        xy = None if at is None else arguments.offsets(arguments.points(at, self.scenario), 1)
        return roster.join(
            slot, client_id, game_data, xy, pack_state(data, "data") if data else b""
        )

    def remove_player(self, player: Player) -> None:
        self._sim.roster.leave(self._slot_of(player))

    def deliver(self, player: Player, message: Any) -> None:
        """Hand the game a message, as if the player's client had sent it."""
        self._sim.roster.deliver(self._slot_of(player), message)

    def _slot_of(self, player: Player) -> int:
        self._check_between_steps()
        if player not in self._sim.roster.slots:
            raise ValueError(f"{player} has left")
        return self._sim.roster.slots[player]

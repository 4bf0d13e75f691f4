"""Calls a game's handlers and systems, and decides what an exception in one of them means."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from hordegrid.netcode.channels.channel import MessageLimitError
from hordegrid.netcode.common.scripts import GameError, name_of
from hordegrid.netcode.session.control_messages import reason_text
from hordegrid.server.api.game import Game
from hordegrid.server.api.hit_handlers import HitHandlers
from hordegrid.server.logs import log_event
from hordegrid.server.simulation import Simulation
from hordegrid.server.state import lifecycle
from hordegrid.server.state.players.player import Player
from hordegrid.server.state.players.roster import PlayerEvent

if TYPE_CHECKING:
    from hordegrid.server.api.world import World

_log = logging.getLogger("hordegrid")


class GameRunner:
    def __init__(self, game: Game, world: "World", sim: Simulation) -> None:
        self.failure: GameError | None = None
        """What left the world half stepped, if anything has."""
        self._game, self._world, self._sim = game, world, sim
        self._unsent_messages, self._unsent_logged_at_tick = 0, -math.inf
        self._is_in_game_code = False
        self.hit_handlers = HitHandlers(game.handlers["hits"], self.call, sim)

    @property
    def systems(self) -> list[Callable[..., object]]:
        return self._game.systems

    @property
    def shapes_hits(self) -> bool:
        return bool(self._game.handlers["hits"])

    def resolve_queued_hits(self) -> None:
        if len(hits := self._sim.combat.take_queued_hits()):
            self.hit_handlers.resolve(hits)

    def take_node_calls(self) -> list[tuple[str, Callable[[], None]]]:
        """Return a call for each named node that monsters have reached in this tick."""
        if not self._sim.horde.count("calling_rows"):
            return []
        ids, reached = self._sim.horde.take_node_calls()
        return [
            (name, partial(self.call, self._game.nodes[name], callers))
            for number, name in enumerate(self._sim.declarations.nodes)
            if len(callers := ids[reached >> number & 1 != 0])
        ]

    def start(self) -> None:
        for handler in self._game.handlers["start"]:
            self.call(handler)

    def handle(self, event: PlayerEvent) -> None:
        roster, player = self._sim.roster, event.player
        if event.name == "join":
            roster.admit(player)
        if event.name == "message":
            roster.sender = player
            self._is_in_game_code = True
            self._handle_message(player, *event.arguments)
            self._is_in_game_code = False
            roster.sender = None
        else:
            for handler in self._game.handlers[event.name]:
                self.call(handler, player)
        if event.name == "leave":
            roster.remove(player)

    def call(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call a function whose failure stops the world."""
        if self._is_in_game_code:  # Then the outer function's context says what a failure means.
            function(self._world, *arguments)
            return
        roster, self._is_in_game_code = self._sim.roster, True
        if self._game.handlers["message"]:  # so what it sends may hold what players sent
            roster.on_unsendable = partial(self._log_unsent, function)
        try:
            function(self._world, *arguments)
        except (Exception, SystemExit) as error:
            self.failure = GameError(function, self._sim.tick, error)
            raise self.failure from error
        finally:
            roster.on_unsendable, self._is_in_game_code = None, False

    def enforce_invariants(self) -> None:
        """A game writes straight into the columns, so it may leave entities dead or in walls."""
        if self._game.systems or self._game.nodes or any(self._game.handlers.values()):
            lifecycle.kill_zero_health(self._sim.entities)
            self._sim.depenetrate()

    def _handle_message(self, player: Player, message: Any) -> None:
        """What one client sends must not stop the world for the rest."""
        for handler in self._game.handlers["message"]:
            try:
                handler(self._world, player, message)
            except MessageLimitError as error:
                # Nobody is kicked: what did not fit may have come from another player, earlier.
                self._log_unsent(handler, error)
                return
            except (Exception, SystemExit) as error:
                self._kick_sender(player, handler, error)
                return

    def _kick_sender(
        self, player: Player, handler: Callable[..., object], error: BaseException
    ) -> None:
        roster = self._sim.roster
        if roster.slots.get(player) not in roster.kicked:
            failure = reason_text(GameError(handler, self._sim.tick, error))
            _log.error("%r; dropping client %d, whose message it was", failure, player.client_id)
            player.kick("the server could not handle a message from this client")

    def _log_unsent(self, function: Callable[..., object], error: MessageLimitError) -> None:
        """Log at most once a second, with the count so far."""
        self._unsent_messages += 1
        if self._sim.tick - self._unsent_logged_at_tick >= self._sim.scenario.world.tick_rate:
            self._unsent_logged_at_tick = self._sim.tick
            log_event(
                "message_not_sent",
                function=name_of(function),
                reason=str(error),
                total=self._unsent_messages,
            )

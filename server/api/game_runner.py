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
from hordegrid.server.api.jobs import Jobs
from hordegrid.server.api.operations.outside_calls import OutsideCalls
from hordegrid.server.api.operations.reloadable import Version
from hordegrid.server.api.operations.reloader import Reloader
from hordegrid.server.logs import log_event
from hordegrid.server.simulation import Simulation
from hordegrid.server.state import lifecycle
from hordegrid.server.state.players.player import Player
from hordegrid.server.state.players.roster import PlayerEvent

if TYPE_CHECKING:
    from hordegrid.server.api.world import World

_log = logging.getLogger("hordegrid")


class GameRunner:
    def __init__(self, game: Game, world: "World", sim: Simulation, jobs: Jobs) -> None:
        self.failure: GameError | None = None
        """What left the world half stepped, if anything has."""
        self.game, self._world, self._sim = game, world, sim
        self.outside = OutsideCalls(jobs, sim.roster, lambda: self.game, self._attempt)
        self.reloader = Reloader(sim, lambda: Version(sim.scenario, self.game), self._switch_to)
        self._unsent_messages, self._unsent_logged_at_tick = 0, -math.inf
        self._is_in_game_code = False
        self.hit_handlers = HitHandlers(lambda: self.game.handlers["hits"], self.call, sim)

    @property
    def systems(self) -> list[Callable[..., object]]:
        return self.game.systems

    @property
    def shapes_hits(self) -> bool:
        return bool(self.game.handlers["hits"])

    def resolve_queued_hits(self) -> None:
        if len(hits := self._sim.combat.take_queued_hits()):
            self.hit_handlers.resolve(hits)

    def take_node_calls(self) -> list[tuple[str, Callable[[], None]]]:
        """Return a call for each named node that monsters have reached in this tick."""
        if not self._sim.horde.count("calling_rows"):
            return []
        ids, reached = self._sim.horde.take_node_calls()
        return [
            (name, partial(self.call, self.game.nodes[name], callers))
            for number, name in enumerate(self._sim.declarations.nodes)
            if len(callers := ids[reached >> number & 1 != 0])
        ]

    def before_tick(self) -> None:
        self.reloader.settle_trial()
        self.outside.collect_results()

    def take_outside_calls(self) -> list[Callable[[], None]]:
        return self.outside.take_calls()

    def take_respawn_events(self) -> list[PlayerEvent]:
        returned = self._sim.roster.respawns.returned if self.game.handlers["respawn"] else []
        return [PlayerEvent("respawn", player) for player in returned]

    def start(self, event: str) -> None:
        for handler in self.game.handlers[event]:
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
            for handler in self.game.handlers[event.name]:
                self.call(handler, player)
        if event.name == "leave":
            roster.remove(player)

    def call(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call a function whose failure stops the world."""
        if self._is_in_game_code:  # Then the outer function's context says what a failure means.
            function(self._world, *arguments)
            return
        roster, self._is_in_game_code = self._sim.roster, True
        if self.game.handlers["message"]:  # so what it sends may hold what players sent
            roster.on_unsendable = partial(self._log_unsent, function)
        try:
            function(self._world, *arguments)
        except (Exception, SystemExit) as error:
            failure = GameError(function, self._sim.tick, error)
            if not self.reloader.fails_trial(failure):
                self.failure = failure
                raise failure from error
        finally:
            roster.on_unsendable, self._is_in_game_code = None, False

    def _attempt(self, function: Callable[..., object], *arguments: Any) -> object:
        """Call a function whose failure raises a GameError, but leaves the world running."""
        self._is_in_game_code = True
        try:
            return function(self._world, *arguments)
        except (Exception, SystemExit) as error:
            raise GameError(function, self._sim.tick, error) from error
        finally:
            self._is_in_game_code = False

    def _switch_to(self, version: Version) -> None:
        self._sim.retune(version.scenario, version.game.declarations)
        version.game.metrics.take_over(self.game.metrics)
        self._world.scenario, self.game = version

    def enforce_invariants(self) -> None:
        """A game writes straight into the columns, so it may leave entities dead or in walls."""
        game = self.game
        if game.systems or game.nodes or game.commands or any(game.handlers.values()):
            lifecycle.kill_zero_health(self._sim.entities)
            self._sim.depenetrate()

    def _handle_message(self, player: Player, message: Any) -> None:
        """What one client sends must not stop the world for the rest."""
        for handler in self.game.handlers["message"]:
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

"""The schedule: all that happens in one tick, in order.

`World.step` runs it with only a simulation and a game. A server adds its network, and may add a
recorder, saved players and observers. The phases' names appear in reports, metrics and traces.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ParamSpec, Protocol

from hordegrid.netcode.common.scripts import name_of
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.players.roster import PlayerEvent

_Arguments = ParamSpec("_Arguments")


@dataclass
class Schedule:
    sim: Simulation
    game: "GamePhases"
    network: "NetworkPhases | None" = None
    recorder: "RecorderPhases | None" = None
    storage: "StoragePhases | None" = None
    observers: list[Callable[[], None]] = field(default_factory=list)
    _spent_s: dict[str, float] = field(default_factory=dict, init=False)

    def run_tick(self, now_s: float = 0.0, unix_s: float = 0.0) -> None:
        """Only the network reads the clocks, so the world depends on nothing but its inputs."""
        phase, sim, game = self._run_phase, self.sim, self.game
        network, recorder = self.network, self.recorder

        if network:
            phase("receive", network.receive, now_s, unix_s)
        game.before_tick()
        if recorder:
            recorder.record_inputs()

        sim.begin_tick()
        sim.horde.set_count("queues_hits", game.shapes_hits)
        phase("decide", sim.horde.decide)
        if sim.navigator:
            phase("timetable", sim.navigator.run_map_events)
            phase("navigate", sim.navigator.steer)
        phase("move", sim.move)
        phase("combat", sim.combat.attack_and_fly)
        if game.shapes_hits:
            phase("hits", game.resolve_queued_hits)
        phase("combat", sim.horde.end_lives)
        for name, call in game.take_node_calls():
            phase(f"node:{name}", call)
        for event in sim.roster.take_events():
            phase("handlers", game.handle, event)
        for call in game.take_outside_calls():
            phase("handlers", call)
        for system in game.systems:
            phase(f"system:{name_of(system)}", game.call, system)
        game.enforce_invariants()
        phase("spawn", sim.spawn_and_remove)
        for event in (respawns := game.take_respawn_events()):
            phase("handlers", game.handle, event)
        if respawns:
            game.enforce_invariants()
        phase("index", sim.update_index)
        sim.end_tick()

        if recorder:
            phase("record", recorder.record_hash)
        if network:
            phase("publish", network.publish)
            if network.has_gateways:
                phase("gateways", network.send_to_gateways, now_s)
            phase("control", network.send_control, now_s)
            phase("send", network.send_state, now_s)
        if self.storage:
            phase("save", self.storage.sweep, now_s)
        for observer in self.observers:
            phase("audit", observer)

    def take_phase_times_s(self) -> dict[str, float]:
        """Return the wall time of each phase since the last call."""
        spent_s, self._spent_s = self._spent_s, {}
        return spent_s

    def _run_phase(
        self,
        name: str,
        work: Callable[_Arguments, object],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        started_s = time.perf_counter()
        work(*args, **kwargs)
        self._spent_s[name] = self._spent_s.get(name, 0.0) + time.perf_counter() - started_s


# These lie in higher layers than this file, so it names only what it calls of them.


class GamePhases(Protocol):
    """See `GameRunner`, in api/game_runner.py."""

    @property
    def systems(self) -> list[Callable[..., object]]: ...
    @property
    def shapes_hits(self) -> bool: ...
    def before_tick(self) -> None: ...
    def take_outside_calls(self) -> list[Callable[[], None]]: ...
    def take_respawn_events(self) -> list[PlayerEvent]: ...
    def resolve_queued_hits(self) -> None: ...
    def take_node_calls(self) -> list[tuple[str, Callable[[], None]]]: ...
    def handle(self, event: PlayerEvent) -> None: ...
    def call(self, function: Callable[..., object]) -> None: ...
    def enforce_invariants(self) -> None: ...


class NetworkPhases(Protocol):
    """See `ServerCore`, in net/core.py."""

    @property
    def has_gateways(self) -> bool: ...
    def receive(self, now_s: float, unix_s: float) -> None: ...
    def publish(self) -> None: ...
    def send_to_gateways(self, now_s: float) -> None: ...
    def send_control(self, now_s: float) -> None: ...
    def send_state(self, now_s: float) -> None: ...


class RecorderPhases(Protocol):
    """See `Recorder`, in replay/recorder.py."""

    def record_inputs(self) -> None: ...
    def record_hash(self) -> None: ...


class StoragePhases(Protocol):
    """See `SavedPlayers`, in storage/saved_players.py."""

    def sweep(self, now_s: float) -> None: ...

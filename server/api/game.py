"""Game modules: a studio's own fields, systems and handlers."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from prometheus_client import Counter, Gauge

from hordegrid.netcode.common.scripts import load_script, plain, read_script
from hordegrid.netcode.replication.wire.codec import MAX_EVENT_NAME_BYTES
from hordegrid.netcode.replication.wire.fields import (
    STANDARD_FIELDS,
    Field,
    Holds,
    SeenBy,
    check_fields,
)
from hordegrid.netcode.replication.wire.inputs import MAX_AXES, MAX_BUTTONS
from hordegrid.netcode.session.control_messages import MAX_EVENTS
from hordegrid.server.api.operations.game_metrics import GameMetrics
from hordegrid.server.scenario.behaviour_tree import MAX_NAMED_NODES
from hordegrid.server.scenario.declarations import Declarations
from hordegrid.spatial.jit import Column

if TYPE_CHECKING:
    from hordegrid.server.api.world import World
    from hordegrid.server.state.players.player import Player

_System = TypeVar("_System", bound=Callable[["World"], object])
_PlayerHandler = TypeVar("_PlayerHandler", bound=Callable[["World", "Player"], object])
_MessageHandler = TypeVar("_MessageHandler", bound=Callable[["World", "Player", Any], object])
_HitsHandler = TypeVar("_HitsHandler", bound=Callable[["World", dict[str, Column]], object])
_Node = TypeVar("_Node", bound=Callable[["World", Column], object])
_ResultHandler = TypeVar("_ResultHandler", bound=Callable[["World", Any, Any], object])
_Command = TypeVar("_Command", bound=Callable[["World", Any], object])
_RESERVED_NAMES = ("vx", "vy")
_EVENTS = (
    *("start", "resume", "stop", "hits", "result"),
    *("join", "reconnect", "respawn", "message", "leave"),
)
_COMMAND_NAME = re.compile(r"\w[\w.-]*")


class Game:
    """A module makes one of these, named `game`. Functions run in the order they were added."""

    def __init__(self) -> None:
        self.fields: tuple[Field, ...] = STANDARD_FIELDS
        self.systems: list[Callable[..., object]] = []
        self.handlers: dict[str, list[Callable[..., object]]] = {event: [] for event in _EVENTS}
        self._buttons: list[str] = []
        self._axes: list[str] = []
        self.events: tuple[str, ...] = ()
        self.nodes: dict[str, Callable[..., object]] = {}
        self.commands: dict[str, Callable[..., object]] = {}
        self.metrics = GameMetrics()
        self.source = b""
        """That of its module, as it was loaded."""

    @property
    def declarations(self) -> Declarations:
        inputs = tuple(self._buttons), tuple(self._axes)
        return Declarations(self.fields, *inputs, tuple(self.nodes), self.events)

    def field(
        self, name: str, default: float = 0, *, holds: Holds = "int", seen_by: SeenBy = "all"
    ) -> None:
        """Give every entity a 32-bit integer or float, or an id, which starts as -1."""
        is_number = isinstance(default, int) or (holds == "float" and isinstance(default, float))
        if not name.isidentifier() or name in _RESERVED_NAMES or not is_number:
            raise ValueError(f"a field needs a name of its own and an integer default: {name!r}")
        if holds == "id" and default not in (0, -1):
            raise ValueError(f"the id field {name!r} starts as -1, and takes no other default")
        fields = *self.fields, Field(name, -1 if holds == "id" else default, holds, seen_by)
        check_fields(fields)
        self.fields = fields

    def button(self, name: str) -> None:
        """Add a button to every player's input."""
        self._add_input(self._buttons, name, MAX_BUTTONS, "buttons")

    def axis(self, name: str) -> None:
        """Add an axis, which goes from -1 to 1, to every player's input."""
        self._add_input(self._axes, name, MAX_AXES, "axes")

    def event(self, name: str) -> str:
        """Declare a name for `world.emit`, so that `hordegrid codegen` knows it, and return it."""
        if not (isinstance(name, str) and 0 < len(name.encode()) <= MAX_EVENT_NAME_BYTES):
            raise ValueError(
                f"an event's name has 1 to {MAX_EVENT_NAME_BYTES} bytes, not {name!r:.60}"
            )
        if name in self.events:
            raise ValueError(f"the game already has the event {name!r}")
        if len(self.events) == MAX_EVENTS:
            raise ValueError(
                f"a game declares at most {MAX_EVENTS} events, so it cannot add {name!r}"
            )
        self.events += (name,)
        return name

    def _add_input(self, names: list[str], name: str, most: int, what: str) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"an input's name must be an identifier, not {name!r}")
        if name in ("id", *self._buttons, *self._axes):
            raise ValueError(f"the inputs already have the name {name!r}")
        if len(names) == most:
            raise ValueError(f"a game has at most {most} {what}, so it cannot add {name!r}")
        names.append(name)

    def node(self, name: str) -> Callable[[_Node], _Node]:
        """Call `function(world, ids)` with the monsters that reach `{ call = name }` in a tick."""
        if not isinstance(name, str) or name in self.nodes:
            raise ValueError(f'a node needs a name of its own, as in @game.node("slam"): {name!r}')
        if len(self.nodes) == MAX_NAMED_NODES:
            raise ValueError(f"a game has at most {MAX_NAMED_NODES} nodes, so not {name!r}")

        def add(function: _Node) -> _Node:
            self.nodes[name] = plain(function)
            return function

        return add

    def command(self, name: str) -> Callable[[_Command], _Command]:
        """Call `function(world, body)` for `POST /v1/game/NAME`, and answer with its result."""
        if not (isinstance(name, str) and _COMMAND_NAME.fullmatch(name)) or name in self.commands:
            raise ValueError(
                f'a command needs a word of its own, as in @game.command("heal"): {name!r}'
            )

        def add(function: _Command) -> _Command:
            self.commands[name] = plain(function)
            return function

        return add

    def counter(self, name: str, meaning: str = "", labels: Sequence[str] = ()) -> Counter:
        """Return a Prometheus counter, which `/metrics` shows as `hordegrid_game_NAME_total`."""
        return self.metrics.add(Counter, name, meaning, labels)

    def gauge(self, name: str, meaning: str = "", labels: Sequence[str] = ()) -> Gauge:
        """Return a Prometheus gauge, which `/metrics` shows as `hordegrid_game_NAME`."""
        return self.metrics.add(Gauge, name, meaning, labels)

    def system(self, function: _System) -> _System:
        """Call `function(world)` on every tick, after movement and combat."""
        self.systems.append(plain(function))
        return function

    def on_start(self, function: _System) -> _System:
        """Call `function(world)` once for a new world, but not for one that resumes."""
        self.handlers["start"].append(plain(function))
        return function

    def on_resume(self, function: _System) -> _System:
        """Call `function(world)` once for a world that resumes from a snapshot."""
        self.handlers["resume"].append(plain(function))
        return function

    def on_stop(self, function: _System) -> _System:
        """Call `function(world)` when the server shuts down, before its players leave."""
        self.handlers["stop"].append(plain(function))
        return function

    def on_result(self, function: _ResultHandler) -> _ResultHandler:
        """Call `function(world, tag, result)` for each job of `world.submit` that has ended."""
        self.handlers["result"].append(plain(function))
        return function

    def on_reconnect(self, function: _PlayerHandler) -> _PlayerHandler:
        """Call `function(world, player)` when a new connection has taken a player over."""
        self.handlers["reconnect"].append(plain(function))
        return function

    def on_respawn(self, function: _PlayerHandler) -> _PlayerHandler:
        """Call `function(world, player)` when a dead or held player is back, before it is seen."""
        self.handlers["respawn"].append(plain(function))
        return function

    def on_join(self, function: _PlayerHandler) -> _PlayerHandler:
        """Call `function(world, player)` once the player has its row, and its saved data."""
        self.handlers["join"].append(plain(function))
        return function

    def on_leave(self, function: _PlayerHandler) -> _PlayerHandler:
        """Call `function(world, player)` just before the player is removed."""
        self.handlers["leave"].append(plain(function))
        return function

    def on_message(self, function: _MessageHandler) -> _MessageHandler:
        """Call `function(world, player, message)` for each message that a player sends."""
        self.handlers["message"].append(plain(function))
        return function

    def on_hits(self, function: _HitsHandler) -> _HitsHandler:
        """Call `function(world, hits)` before hits change any health. It may change `damage`."""
        self.handlers["hits"].append(plain(function))
        return function


def load_game(module: str | None, source: bytes | None = None) -> Game:
    """`source` stands in for the module's content."""
    if module is None:
        return Game()
    source = read_script(Path(module)) if source is None else source
    game = load_script(Path(module), "game", Game, source)
    game.source = source
    return game

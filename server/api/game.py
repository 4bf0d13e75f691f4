"""Game modules: a studio's own fields, systems and handlers."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hordegrid.netcode.common.scripts import load_script, plain
from hordegrid.netcode.replication.wire.fields import (
    STANDARD_FIELDS,
    Field,
    Holds,
    SeenBy,
    check_fields,
)
from hordegrid.netcode.replication.wire.inputs import MAX_AXES, MAX_BUTTONS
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
_RESERVED_NAMES = ("vx", "vy")


class Game:
    """A module makes one of these, named `game`. Functions run in the order they were added."""

    def __init__(self) -> None:
        self.fields: tuple[Field, ...] = STANDARD_FIELDS
        self.systems: list[Callable[..., object]] = []
        self.handlers: dict[str, list[Callable[..., object]]] = {
            event: [] for event in ("start", "join", "leave", "message", "hits")
        }
        self._buttons: list[str] = []
        self._axes: list[str] = []
        self.nodes: dict[str, Callable[..., object]] = {}

    @property
    def declarations(self) -> Declarations:
        return Declarations(self.fields, tuple(self._buttons), tuple(self._axes), tuple(self.nodes))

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

    def system(self, function: _System) -> _System:
        """Call `function(world)` on every tick, after movement and combat."""
        self.systems.append(plain(function))
        return function

    def on_start(self, function: _System) -> _System:
        """Call `function(world)` once for a new world, but not for one that resumes."""
        self.handlers["start"].append(plain(function))
        return function

    def on_join(self, function: _PlayerHandler) -> _PlayerHandler:
        """Call `function(world, player)` once the player is in the world."""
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


def load_game(module: str | None) -> Game:
    return Game() if module is None else load_script(Path(module), "game", Game)

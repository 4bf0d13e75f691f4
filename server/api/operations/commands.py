"""The commands that every game has, unless it has its own of the same name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hordegrid.server.api.world import World


def announce(world: "World", body: Any) -> dict[str, int]:
    match body:
        case {"text": str(text)} if text:
            world.broadcast({"announcement": text})
            return {"players": len(world.players)}
    raise ValueError('announce takes {"text": "..."}')


BUILT_IN_COMMANDS: dict[str, Callable[..., object]] = {"announce": announce}

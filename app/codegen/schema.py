"""What a client needs to know of a game: its names, in the order that the server numbers them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.server.api.game import load_game
from hordegrid.server.scenario.model import Scenario


@dataclass(frozen=True)
class GameSchema:
    name: str
    kinds: Sequence[str]  # the monsters, and then the projectiles
    attacks: Sequence[str]
    projectiles: Sequence[str]
    fields: Sequence[Field]  # without those that only the server sees
    buttons: Sequence[str]
    axes: Sequence[str]
    events: Sequence[str]


def schema_of(scenario: Scenario) -> GameSchema:
    """Load the scenario's game module, but start no world."""
    game = load_game(scenario.module)
    return GameSchema(
        name=scenario.name,
        kinds=scenario.kind_names,
        attacks=list(scenario.attacks),
        projectiles=list(scenario.projectiles),
        fields=scenario.sync_grid(game.fields).fields,
        buttons=game.declarations.buttons,
        axes=game.declarations.axes,
        events=game.events,
    )


def quoted(text: str) -> str:
    """Return a string literal of C# and TypeScript. It is one line of ASCII, fit for a comment."""
    return json.dumps(text)

"""Checking a scenario's game module and bot script, without starting a server."""

from pathlib import Path

from hordegrid import terminal
from hordegrid.client_sim import BotScript
from hordegrid.netcode.common.scripts import load_script
from hordegrid.server import Game, Scenario, World
from hordegrid.server.api.game import load_game
from hordegrid.server.snapshot.game_state import pack_state

_SMOKE_TEST_S = 10.0


def check_scenario(scenario: Scenario) -> str:
    """Load the scenario's scripts and run its game briefly. Return a one-line summary, or raise."""
    game = load_game(scenario.module)
    if scenario.bots.script:
        load_script(Path(scenario.bots.script), "bots", BotScript)
    if scenario.module:
        with terminal.noting_compiles():
            _smoke_test(scenario, game)
    return _summary(scenario, game)


def _smoke_test(scenario: Scenario, game: Game) -> None:
    """Let two players join, one die and both leave. Their data and the state must be saveable."""
    world = World(scenario, game=game)
    living, dead = world.add_player(), world.add_player()
    world.step(scenario.ticks(_SMOKE_TEST_S))
    world.damage(dead.id, 2**31 - 1)
    world.step()
    for player in (living, dead):
        world.remove_player(player)
    world.step()
    pack_state(world.state)
    for player in (living, dead):
        pack_state(player.data, "player.data")


def _summary(scenario: Scenario, game: Game) -> str:
    counts = {
        "monsters": scenario.monsters.count,
        "kinds": len(scenario.kinds),
        "waves": len(scenario.waves),
        "attacks": len(scenario.attacks),
        "fields": len(game.fields),
        "systems": len(game.systems),
    }
    size = f"{scenario.world.width:g} x {scenario.world.height:g} m"
    return f"{size}; " + ", ".join(f"{name} {count:,}" for name, count in counts.items())

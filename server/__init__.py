"""The world, its rules, the tick loop and the HTTP control plane."""

from hordegrid.netcode.scripts import GameError, ScriptError
from hordegrid.server.archive import ArchiveError
from hordegrid.server.game import Game
from hordegrid.server.roster import Player
from hordegrid.server.scenario import Scenario
from hordegrid.server.scenario_file import ScenarioError, load_scenario
from hordegrid.server.world import World

__all__ = [
    "ArchiveError",
    "Game",
    "GameError",
    "Player",
    "Scenario",
    "ScenarioError",
    "ScriptError",
    "World",
    "load_scenario",
]

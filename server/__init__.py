"""The world, its rules, the tick loop and the HTTP control plane."""

from hordegrid.netcode.common.scripts import GameError, ScriptError
from hordegrid.server.api.game import Game
from hordegrid.server.api.jobs import JobError
from hordegrid.server.api.world import World
from hordegrid.server.scenario.loader import ScenarioError, load_scenario
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.state.players.player import Player

__all__ = [
    "ArchiveError",
    "Game",
    "GameError",
    "JobError",
    "Player",
    "Scenario",
    "ScenarioError",
    "ScriptError",
    "World",
    "load_scenario",
]

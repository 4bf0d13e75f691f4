"""The client, the bot swarm and the fidelity audit."""

from hordegrid.client_sim.bot_script import Bot, BotScript
from hordegrid.client_sim.client import Client, ClientStats
from hordegrid.client_sim.control_client import ClientError
from hordegrid.client_sim.frame import Frame
from hordegrid.client_sim.terrain import Terrain

__all__ = ["Bot", "BotScript", "Client", "ClientError", "ClientStats", "Frame", "Terrain"]

"""Compiling all of hordegrid's numba kernels ahead of time."""

import contextlib
import os
import subprocess
from importlib.resources import files

import numpy as np

from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.client_sim.swarm.worker import Worker
from hordegrid.netcode.io.udp import UdpSocket, UdpSockets
from hordegrid.server import Scenario, load_scenario
from hordegrid.server.gateway.service import GatewaySetup, precompile_service
from hordegrid.server.host.precompile import precompile_in_background
from hordegrid.server.host.runtime import Runtime
from hordegrid.server.host.settings import Settings
from hordegrid.spatial import GridHash, Pathfinder, TileMap
from hordegrid.spatial.jit.cache import cache_root
from hordegrid.spatial.jit.cache_files import cache_disk

# An open world, a world on a map, and a world with a game module each need different kernels.
_SCENARIOS = ("battlefield", "city", str(files("hordegrid") / "starter/scenario.toml"))
_FEW_MONSTERS = 2000


def compile_all() -> None:
    """Fill the kernel cache, by using each part of hordegrid once."""
    if not os.access(cache_root(), os.W_OK):
        raise OSError(f"cannot write {cache_root()}: set HORDEGRID_CACHE_DIR to another folder")
    with precompile_in_background() as background:
        for source in _SCENARIOS:
            _start_server(load_scenario(source, monsters=_FEW_MONSTERS), background)
        _start_gateway()
        _start_swarm()
        _use_grid_hash()
        _find_paths()
    if cache_disk.write_failure:
        raise OSError(cache_disk.write_failure)


def _start_server(scenario: Scenario, background: subprocess.Popen[bytes] | None) -> None:
    """A server calls every kernel that it may need before its first tick."""
    with contextlib.closing(UdpSocket(("127.0.0.1", 0))) as udp:
        Runtime(scenario, Settings(max_clients=1, threads=2), udp, udp.address, background)


def _start_gateway() -> None:
    with contextlib.closing(UdpSocket(("127.0.0.1", 0))) as udp:
        precompile_service(GatewaySetup(udp, bytes(32), udp.address, max_clients=1))


def _start_swarm() -> None:
    Worker(Plan(clients=1, uses_websockets=True), swarm_size=1)  # A web port has the same kernels.
    sockets = UdpSockets(1)
    sockets.open(0, ("127.0.0.1", 0))
    sockets.close_all()


def _use_grid_hash() -> None:
    """Games and bots may use queries that the server itself never calls."""
    grid = GridHash(64, 64)
    grid.rebuild([(1, 1)])
    grid.insert_batch(np.arange(1, 10_000), np.full((9999, 2), 2))  # enough to make it repack
    grid.move(0, 40, 40)
    grid.remove(1)
    list(grid.query_radius(40, 40, 1))
    grid.query_box(0, 0, 1, 1)
    grid.query_cone(0, 0, 1, 0, 1)
    grid.query_nearest(0, 0)


def _find_paths() -> None:
    finder = Pathfinder(TileMap(np.zeros((64, 64), np.bool_)))
    finder.set_blocked(8, 8, np.ones((2, 2), np.bool_))
    for algorithm in ("jps", "astar", "hierarchical"):
        finder.find((0, 0), (63, 63), algorithm=algorithm)

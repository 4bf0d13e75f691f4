"""Spatial statistics of the world after a run: its density, and the fastest index cell size.

They are computed in this process after the measurement, from one copy of the entities' positions.
"""

import math
import statistics
import time
from typing import Any

import aiohttp
import numpy as np
from yarl import URL

from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.report.model import Report
from hordegrid.server.horde.rules import DECISIONS_PER_S
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state.placement import Placement
from hordegrid.spatial import UNITS_PER_M, GridHash
from hordegrid.spatial.jit import Column

CELLS_M = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
SERVER_CELL_M = 4.0
MAX_MONSTERS = 2_000_000
MAX_MAP_SIDE = 128
_CELLS_PER_COARSE_CELL = 8
_MIN_ROUNDS, _MAX_ROUNDS, _ENOUGH_S = 3, 25, 0.5
_MAP_SECTIONS = ("map", "travel")
_TIMEOUT = aiohttp.ClientTimeout(total=60)


async def spatial_stats(url: str, admin_token: str | None, report: Report) -> Report:
    """Return the report's `density` and `index` sections."""
    if (report["monsters"] or 0) > MAX_MONSTERS:
        raise ClientError(f"a world of over {MAX_MONSTERS:,} monsters is too large to fetch")
    # The map's file is on the server's machine, and the walls are not needed here.
    content = {k: v for k, v in report["settings"]["scenario"].items() if k not in _MAP_SECTIONS}
    try:
        scenario = Scenario.model_validate(content)
    except ValueError:
        raise ClientError("the server's scenario is of another release") from None
    width, height = scenario.world.width, scenario.world.height
    xy = await _fetch_points(url, admin_token, math.hypot(width, height) + 1)
    centres, radii = _queries(scenario, report["clients"]["connected"] or scenario.bots.count)
    return {
        "density": density_map(xy, width, height),
        "index": time_cell_sizes(xy, width, height, centres, radii),
    }


def density_map(xy: Column, width: float, height: float) -> dict[str, Any]:
    cell_m = max(math.ceil(max(width, height) / MAX_MAP_SIDE), 4)
    edges = [np.arange(math.ceil(side / cell_m) + 1) * cell_m for side in (height, width)]
    counts = np.histogram2d(xy[:, 1].clip(0, height), xy[:, 0].clip(0, width), edges)[0]
    return {"cell_m": cell_m, "counts": counts.astype(int).tolist()}


def time_cell_sizes(
    xy: Column, width: float, height: float, centres: Column, radii: Column
) -> dict[str, Any]:
    """Time a rebuild and the queries at each size, interleaved so that noise affects all alike."""
    x, y = (np.rint(axis * UNITS_PER_M).astype(np.int32) for axis in xy.T)
    ids = np.arange(len(xy), dtype=np.int64)
    grids = {
        cell_m: GridHash(
            width, height, coarse_cell=cell_m * _CELLS_PER_COARSE_CELL, fine_cell=cell_m
        )
        for cell_m in CELLS_M
    }

    def timed_ms(grid: GridHash) -> tuple[float, float]:
        start_s = time.perf_counter()
        grid.rebuild_units(x, y, ids)
        built_s = time.perf_counter()
        grid.query_radius_batch(centres, radii)
        return (built_s - start_s) * 1000, (time.perf_counter() - built_s) * 1000

    for grid in grids.values():
        timed_ms(grid)  # loads the kernels, and grows the arrays
    rounds: list[dict[float, tuple[float, float]]] = []
    enough_s = time.perf_counter() + _ENOUGH_S
    while len(rounds) < (_MAX_ROUNDS if time.perf_counter() < enough_s else _MIN_ROUNDS):
        rounds.append({cell_m: timed_ms(grid) for cell_m, grid in grids.items()})
    sizes = [
        {
            "cell_m": cell_m,
            "rebuild_ms": round(statistics.median(each[cell_m][0] for each in rounds), 4),
            "queries_ms": round(statistics.median(each[cell_m][1] for each in rounds), 4),
            **occupancy(xy, cell_m),
        }
        for cell_m in CELLS_M
    ]
    fastest = min(sizes, key=lambda size: size["rebuild_ms"] + size["queries_ms"])
    return {
        "points": len(xy),
        "queries": len(radii),
        "radii_m": np.unique(radii).tolist(),
        "server_cell_m": SERVER_CELL_M,
        "fastest_cell_m": fastest["cell_m"],
        "sizes": sizes,
    }


def occupancy(xy: Column, cell_m: float) -> dict[str, Any]:
    """`cells_holding[k]` counts the cells with at least 2**k entities, but under twice that."""
    columns, rows = (xy // cell_m).astype(np.int64).T
    counts = np.unique((rows << 32) + columns, return_counts=True)[1]
    return {
        "fullest": int(counts.max(initial=0)),
        "cells_holding": np.bincount(np.log2(counts).astype(np.int64)).tolist(),
    }


def _queries(scenario: Scenario, players: int) -> tuple[Column, Column]:
    """Return the centres and radii of the sight and attack queries between two rebuilds."""
    radii = [max(kind.sight for kind in scenario.kinds.values())] * max(players, 1)
    attack = scenario.attacks.get(scenario.bots.attack or "")
    if attack and attack.range:
        every_s = max(scenario.bots.attack_every, attack.cooldown, 1 / scenario.world.tick_rate)
        radii += [attack.range] * math.ceil(players / every_s / DECISIONS_PER_S)
    random = np.random.default_rng(scenario.seed)
    return Placement(scenario).points(scenario.players.area, len(radii), random), np.array(radii)


async def _fetch_points(url: str, admin_token: str | None, radius: float) -> Column:
    headers = {"Authorization": f"Bearer {admin_token}"} if admin_token else {}
    route = (URL(url) / "v1/entities").with_query(x=0, y=0, radius=radius)
    try:
        async with aiohttp.request("GET", route, headers=headers, timeout=_TIMEOUT) as response:
            response.raise_for_status()
            found = await response.json()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise ClientError(f"cannot fetch the world from {url}: {error!r}") from None
    # They arrive sorted by cell, which makes a rebuild too fast. Id order is more realistic.
    return np.asarray(np.column_stack([found["x"], found["y"]])[np.argsort(found["id"])])

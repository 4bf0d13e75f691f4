"""The publisher against the plain statement of what it does."""

import numpy as np
import pytest

from hordegrid.netcode.replication.publish.cells import NONE, SPLIT_AT
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import HIT, NO_ENTITY, WorldColumns
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.server.state.entities import REMOVAL
from hordegrid.spatial.jit import records

ROWS = 1500
GRID = Grid(100, 70, origin=(-40.5, -33))


def publisher_and_world(random, spread_m, tick=0):
    x, y = np.rint(random.uniform(-spread_m, spread_m, (2, ROWS)) * 1024).astype(np.int32)
    vx, vy = random.integers(-60, 61, (2, ROWS)).astype(np.int16)
    world = WorldColumns(np.arange(ROWS), x, y, vx, vy, np.zeros((2, ROWS), np.int32))
    publisher = Publisher(GRID, tick_rate=60, period_ticks=3, tolerance_m=0.25)
    publisher.start(world, ROWS, tick)
    return publisher, world


def live_cells(publisher):
    cells = publisher.frame.cells
    return cells[cells["key"] != NONE]


@pytest.mark.parametrize("first_tick", [0, 2**31 - 29, 2**40 - 1])
def test_a_record_is_renewed_exactly_when_its_entity_leaves_it(first_tick):
    random = np.random.default_rng(3)
    first_tick -= first_tick % 3
    publisher, world = publisher_and_world(random, 25, first_tick)
    published, cells = publisher._state.table, publisher._state.tree.cells
    for _ in range(SPLIT_AT):  # keep every cell too small to split
        world.id[random.integers(ROWS)] = NO_ENTITY
    for tick in range(first_tick + 1, first_tick + 91):
        turning = random.random(ROWS) < 0.02
        world.vx[turning] = random.integers(-70, 71, turning.sum())
        world.x[:] += world.vx
        world.y[:] += world.vy
        world.fields[1, random.integers(ROWS)] += 1
        world.id[random.integers(ROWS)] = ROWS + tick

        old, cell = published.records.copy(), cells[published.records["cell"]]
        elapsed, side = tick - old["version"] * 3, 1 << cell["shift"]
        drift = np.hypot(
            world.x - old["x"] - published.vx * elapsed, world.y - old["y"] - published.vy * elapsed
        )
        is_inside = (world.x - cell["x"]) // side | (world.y - cell["y"]) // side == 0
        is_due = (drift > 256) | ~is_inside | (world.fields != published.fields).any(0)
        is_due |= (world.id != published.id) | (published.is_due != 0)
        publisher.publish(world, ROWS, records(0, REMOVAL), records(0, HIT), tick, [])
        if tick % 3 == 0:
            is_alive = world.id != NO_ENTITY
            is_renewed = published.records["version"] == tick // 3
            assert (is_renewed == is_due)[is_alive].all()
            assert is_renewed[is_alive].mean() < 0.5
            assert (published.id == world.id).all()
            is_short = np.maximum(abs(world.vx), abs(world.vy)) < 64
            errors = abs(published.records["x"] - world.x)
            assert (errors <= np.where(is_short, 40, 8))[is_renewed & is_alive].all()


def test_cells_split_when_crowded_and_merge_and_are_freed_when_not():
    random = np.random.default_rng(4)
    publisher, world = publisher_and_world(random, 2)
    roots = publisher.geometry.columns * publisher.geometry.rows
    assert live_cells(publisher)["members"].max() <= SPLIT_AT
    assert live_cells(publisher)["members"].sum() == ROWS

    world.id[100:] = NO_ENTITY
    world.vx[:] = world.vy[:] = 0
    for tick in range(1, 1000):
        publisher.publish(world, ROWS, records(0, REMOVAL), records(0, HIT), tick, [])
    assert len(live_cells(publisher)) == roots
    assert live_cells(publisher)["members"].sum() == 100

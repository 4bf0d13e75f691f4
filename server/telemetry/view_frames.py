"""One picture of a part of the world, as static/frame.js reads it.

    frame   header size u32, JSON header, density u16 by row, dots, cells, a bot's replica snapshot

The header gives each part's length. It costs the tick nothing: a frame is made when asked for.
"""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.grid import PUBLIC
from hordegrid.netcode.session.audit_format import DOT
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.entities import KIND, Entities
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Records, int64, kernel, layout, records

MAX_BINS = 100_000
MAX_DOTS = 24_000
"""With more monsters than this in the picture, only the players get a dot."""
MAX_PLAYER_DOTS = 4096
MAX_ROOT_CELLS = 2500
ROWS_PER_SLICE = 1 << 17
_SMALLEST_BIN_SHIFT = (2 * UNITS_PER_M).bit_length() - 1
_FULL_BIN = 0xFFFF

SYNC_CELL = layout(x="i4", y="i4", shift="i4", is_dirty="i4")
_FOUND = layout(monsters="i8", players="i8")


class ViewWindow(NamedTuple):
    """Square bins, `1 << shift` units wide. They keep to one lattice, so panning is steady."""

    left: int
    top: int
    columns: int
    rows: int
    shift: int


def window_over(left: int, top: int, right: int, bottom: int) -> ViewWindow:
    shift = _SMALLEST_BIN_SHIFT
    while True:
        columns, rows = ((b >> shift) - (a >> shift) + 1 for a, b in ((left, right), (top, bottom)))
        if columns * rows <= MAX_BINS:
            return ViewWindow(left >> shift << shift, top >> shift << shift, columns, rows, shift)
        shift += 1


class ViewFrame:
    """Call `scan` until it returns True, and then `to_bytes`. Ticks may pass in between."""

    def __init__(
        self, sim: Simulation, publisher: Publisher, window: ViewWindow, wants_monsters: bool
    ) -> None:
        self._sim = sim
        self._publisher = publisher
        self._window = window
        self._row = 0
        self._density = np.zeros(window.columns * window.rows, np.uint16)
        self._monsters = np.empty(MAX_DOTS if wants_monsters else 0, DOT)
        self._players = np.empty(MAX_PLAYER_DOTS, DOT)
        self._found = records(1, _FOUND)

    def scan(self) -> bool:
        sim, first = self._sim, self._row
        self._row = min(first + ROWS_PER_SLICE, sim.count("rows"))
        dots = self._monsters, self._players, self._found
        _scan_rows(sim.entities, first, self._row, self._window, self._density, *dots)
        return self._row == sim.count("rows")

    def to_bytes(self, client: dict[str, Any] | None, replica_snapshot: bytes) -> bytes:
        monsters, players = self._found[0].item()
        has_monsters = monsters <= len(self._monsters)
        dots = self._monsters[: monsters * has_monsters], self._players[:players]
        cells = _cells_in(self._publisher.frame, self._window)
        header = {
            "tick": self._sim.tick,
            "window": self._window._asdict(),
            "has_monsters": has_monsters,
            "dots": sum(map(len, dots)),
            "cells": len(cells),
            "client": client,
            "belief_bytes": len(replica_snapshot),
        }
        text = json.dumps(header).encode()
        text = text.ljust(math.ceil(len(text) / 4) * 4)  # aligns the density
        parts = (part.view(np.uint8).data for part in (self._density, *dots, cells))
        return b"".join([struct.pack("<I", len(text)), text, *parts, replica_snapshot])


def precompile_view_frames(sim: Simulation, publisher: Publisher) -> None:
    ViewFrame(sim, publisher, window_over(0, 0, 0, 0), wants_monsters=False).scan()


def _cells_in(published: PublishedFrame, window: ViewWindow) -> Records:
    """Return the sync cells in the window that are not split, or none if they are too many."""
    geometry, table = published.geometry, published.cells
    right = window.left + (window.columns << window.shift) - 1
    bottom = window.top + (window.rows << window.shift) - 1
    shift, root_count = geometry.root_shift, geometry.rows * geometry.columns
    columns = np.arange(window.left >> shift, min((right >> shift) + 1, geometry.columns))
    rows = np.arange(window.top >> shift, min((bottom >> shift) + 1, geometry.rows))
    if len(rows) * len(columns) > MAX_ROOT_CELLS:
        return records(0, SYNC_CELL)
    quarters = np.arange(root_count, len(table))
    index = np.concatenate([(rows[:, None] * geometry.columns + columns).ravel(), quarters])
    x, y, side = table["x"][index], table["y"][index], 1 << table["shift"][index]
    is_inside = (x + side > window.left) & (x <= right) & (y + side > window.top) & (y <= bottom)
    is_public = (table["key"][index] != NONE) & (table["audience"][index] == PUBLIC)
    index = index[is_inside & is_public & ~table["is_split"][index]]
    cells = records(len(index), SYNC_CELL)
    for name in ("x", "y", "shift"):
        cells[name] = table[name][index]
    cells["is_dirty"] = table["changed_version"][index] == published.version
    return cells


@kernel
def _scan_rows(
    world: Entities,
    first_row: int,
    end_row: int,
    window: ViewWindow,
    density: Column,
    monsters: Records,
    players: Records,
    found: Records,
) -> None:
    monster_count, player_count = found[0].monsters, found[0].players
    for row in range(first_row, end_row):
        column = (world.x[row] - window.left) >> window.shift
        line = (world.y[row] - window.top) >> window.shift
        is_inside = 0 <= column < window.columns and 0 <= line < window.rows
        if not is_inside or world.id[row] == NO_ENTITY:
            continue
        if world.fields[KIND, row] >= 0:
            bin_index = line * window.columns + column
            density[bin_index] = min(int64(density[bin_index]) + 1, _FULL_BIN)
            monster_count += 1
            if monster_count > len(monsters):
                continue
            dot = monsters[monster_count - 1]
        elif player_count < len(players):
            dot = players[player_count]
            player_count += 1
        else:
            continue
        dot.id, dot.kind = world.id[row], world.fields[KIND, row]
        dot.x, dot.y, dot.vx, dot.vy = world.x[row], world.y[row], world.vx[row], world.vy[row]
        dot.team, dot.is_hidden = world.traits[row].team, world.traits[row].is_hidden
    found[0].monsters, found[0].players = monster_count, player_count

"""Whose turn it is to decide. Each run of rows has its own tick of the decision period."""

import numpy as np

from hordegrid.server.horde.state import RUN_ROWS
from hordegrid.server.state.entities import MAX_ROWS
from hordegrid.spatial.jit import Column, spliced

EVEN_RUNS = 128
EVEN_ROWS = EVEN_RUNS * RUN_ROWS
"""So many use every tick. In a larger world, publishing fills a broadcast's tick."""


def new_turns(decision_ticks: int, period_ticks: int) -> Column:
    """Return the first row of each run, as [turn, run of that turn], padded with MAX_ROWS.

    The runs beyond EVEN_RUNS keep off the ticks that are multiples of `period_ticks`, if they can.
    """
    runs, free_turns = np.arange(MAX_ROWS // RUN_ROWS + 1), np.arange(decision_ticks)
    if period_ticks > 1 and decision_ticks % period_ticks == 0:
        free_turns = free_turns[free_turns % period_ticks != 0]
    turn_of = np.where(runs < EVEN_RUNS, runs % decision_ticks, free_turns[runs % len(free_turns)])
    turns = np.full((decision_ticks, np.bincount(turn_of).max() + 1), MAX_ROWS, np.int64)
    for turn, first_rows in enumerate(turns):
        own = runs[turn_of == turn]
        first_rows[: len(own)] = own * RUN_ROWS
    return turns


def busy_turns(turns: Column) -> list[int]:
    """Return the turns that are left to publishing: only the first EVEN_ROWS have any of them."""
    return [turn for turn, first_rows in enumerate(turns) if first_rows[EVEN_RUNS] == MAX_ROWS]


@spliced
def runs_in_turn(turns: Column, tick: int, first_row: int, end_row: int) -> Column:
    """Return the first rows of the runs between two rows that decide on a tick."""
    first_rows: Column = turns[tick % len(turns)]
    first = 0
    while first_rows[first] < first_row:
        first += 1
    end = first
    while first_rows[end] < end_row:
        end += 1
    return first_rows[first:end]

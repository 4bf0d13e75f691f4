"""The benchmarks that can be run together, by name, and their figures as JSON."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hordegrid.bench import index, replication, start, tick
from hordegrid.bench.colyseus import Installation

SCHEMA = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    monsters: int
    large: int
    duration_s: float
    seed: int
    colyseus: Installation | None


class Part(NamedTuple):
    summary: str
    measure: Callable[[Settings], Any]
    show: Callable[[Any], None]


PARTS = {
    "tick": Part(
        "Time the tick with no clients, at --monsters and at --large.",
        lambda s: tick.compare_sizes(s.monsters, s.large, s.duration_s, s.seed),
        tick.print_tick_bench,
    ),
    "movers": Part(
        "Time the tick with all the monsters moving, and with 12%.",
        lambda s: tick.compare_movers(s.monsters, s.duration_s, s.seed),
        tick.print_tick_bench,
    ),
    "start": Part(
        "Time a cold start and a warm one.",
        lambda s: start.compare_starts(s.monsters, s.seed),
        start.print_start_bench,
    ),
    "index": Part(
        "Time the spatial index beside scipy's cKDTree.",
        lambda s: index.compare_with_kdtree(s.monsters, s.seed),
        index.print_index_bench,
    ),
    "large-index": Part(
        "Time the spatial index likewise, with --large points.",
        lambda s: index.compare_with_kdtree(s.large, s.seed),
        index.print_index_bench,
    ),
    "replication": Part(
        "Time publishing and encoding, and with --colyseus beside Colyseus.",
        lambda s: replication.compare_with_colyseus(s.monsters, s.duration_s, s.seed, s.colyseus),
        replication.print_replication_bench,
    ),
}
QUICK = ("index", "replication")


def figures_of(result: Any) -> Any:
    """Return a result's fields, and the ratios that are its properties."""
    ratios = [name for name, each in vars(type(result)).items() if isinstance(each, property)]
    return dataclasses.asdict(result) | {name: getattr(result, name) for name in ratios}

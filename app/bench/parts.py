"""The benchmarks that can be run together: their names, running them, and their JSON output."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hordegrid import terminal
from hordegrid.bench import action, index, replication, saves, start, tick
from hordegrid.bench.colyseus import Installation
from hordegrid.report.model import describe_machine, write_json
from hordegrid.report.text import machine_line

SCHEMA = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    monsters: int
    large: int
    duration_s: float
    seed: int
    colyseus: Installation | None
    database: str | None = None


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
    "threads": Part(
        "Time the tick at --large, on one thread and on two.",
        lambda s: tick.compare_threads(s.large, s.duration_s, s.seed),
        tick.print_tick_bench,
    ),
    "action": Part(
        "Time the tick with a war, with projectiles and with status effects.",
        lambda s: action.compare_features(s.monsters, s.duration_s, s.seed),
        action.print_action_bench,
    ),
    "saves": Part(
        "Time the tick with 1,000 players whose data is saved.",
        lambda s: saves.compare_saving(s.monsters, s.duration_s, s.seed, s.database),
        saves.print_saves_bench,
    ),
    "start": Part(
        "Time a cold start and a warm one.",
        lambda s: start.compare_starts(s.monsters, s.seed),
        start.print_start_bench,
    ),
    "index": Part(
        "Time the spatial index against geoindex-rs and scipy's cKDTree.",
        lambda s: index.compare_with_kdtree(s.monsters, s.seed),
        index.print_index_bench,
    ),
    "large-index": Part(
        "Run the index benchmark with --large points.",
        lambda s: index.compare_with_kdtree(s.large, s.seed),
        index.print_index_bench,
    ),
    "replication": Part(
        "Time publishing and encoding. With --colyseus, compare with Colyseus.",
        lambda s: replication.compare_with_colyseus(s.monsters, s.duration_s, s.seed, s.colyseus),
        replication.print_replication_bench,
    ),
}
QUICK = ("index", "replication")


def run_parts(names: Sequence[str], settings: Settings, json_file: Path | None) -> None:
    """Run and print each benchmark. After a failure or Ctrl-C, the file has the finished ones."""
    machine, figures = describe_machine(), {}
    try:
        for name in names:
            with terminal.noting_compiles():
                result = PARTS[name].measure(settings)
            figures[name.replace("-", "_")] = _figures_of(result)
            machine |= getattr(result, "peer_versions", {})
            PARTS[name].show(result)
            print(flush=True)
    finally:
        if json_file and figures:
            about = {"seed": settings.seed, "duration_s": settings.duration_s, "machine": machine}
            write_json({"schema": SCHEMA, **about, **figures}, json_file)
    print(machine_line(machine))


def _figures_of(result: Any) -> Any:
    """Return a result's fields, and the ratios that are its properties."""
    ratios = [name for name, each in vars(type(result)).items() if isinstance(each, property)]
    return dataclasses.asdict(result) | {name: getattr(result, name) for name in ratios}

"""What saving 1,000 players adds to a tick, beside the same world without a database."""

import contextlib
import math
import secrets
import tempfile
import time
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from hordegrid import terminal
from hordegrid.bench.errors import BenchError
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.report.text import number
from hordegrid.server import Game, Player, Scenario, World, load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.clock import MAX_CATCH_UP_TICKS
from hordegrid.server.net.core import ServerCore
from hordegrid.server.snapshot.game_state import unpack_state
from hordegrid.server.storage.database_job import DatabaseJob
from hordegrid.server.storage.saved_players import SWEEP_S, SavedPlayers

PLAYERS = 1000
_WARM_UP_S = 3
_SETTLE_S = math.ceil(SWEEP_S) + 1


@dataclass(frozen=True)
class Side:
    cpu_ms_mean: float
    latency_ms_p99: float
    ticks_skipped: int


@dataclass(frozen=True)
class SavesBench:
    database: str
    saves_per_s: float
    without: Side
    saving: Side

    @property
    def added_ms(self) -> float:
        return self.saving.cpu_ms_mean - self.without.cpu_ms_mean


class _Server:
    """Its clock stands still while the other one runs."""

    def __init__(self, scenario: Scenario, udp: UdpSocket, job: DatabaseJob | None) -> None:
        self.is_changing, self._job, self._now_s = True, job, 0.0
        self.cpu_ms, self.latencies_s = list[float](), list[float]()
        game = Game()
        game.system(self._change_data)
        self._world = HostedWorld(scenario, game=game, max_players=PLAYERS)
        self.saved = SavedPlayers(self._world.simulation.roster)
        saved = self.saved if job else None
        core = ServerCore(self._world, udp, bytes(32), [udp.address], PLAYERS, saved)
        self._schedule = core.schedule
        self.players = [self._add_player() for _ in range(PLAYERS)]

    def _add_player(self) -> Player:
        bag = [{"item": f"item {slot}", "count": slot} for slot in range(30)]
        data = {"name": "a character", "gold": 0, "level": 12, "bag": bag}
        return self._world.add_player(client_id=secrets.randbits(63), data=data)

    def log_in(self) -> None:
        claims = [self.saved.claim(player.client_id)[0] for player in self.players]
        while not claims[-1].login:
            self._poll_database()
            time.sleep(0.01)
        for claim, player in zip(claims, self.players, strict=True):
            self.saved.attach(claim, player)

    def run_second(self) -> None:
        tick_rate = self._world.scenario.world.tick_rate
        started_s, started_cpu_s = time.perf_counter(), time.process_time()
        for tick in range(tick_rate):
            due_s, self._now_s = started_s + tick / tick_rate, self._now_s + 1 / tick_rate
            time.sleep(max(due_s - time.perf_counter(), 0))
            self._schedule.run_tick(self._now_s, time.time())
            self._poll_database()
            self.latencies_s.append(time.perf_counter() - due_s)
        if self._job:  # Its work must not be charged to the other side.
            self._job.job.wait()
        self.cpu_ms.append((time.process_time() - started_cpu_s) * 1000 / tick_rate)

    def result(self) -> Side:
        tick_rate = self._world.scenario.world.tick_rate
        latencies_s = np.array(self.latencies_s[_WARM_UP_S * tick_rate :])
        return Side(
            cpu_ms_mean=fmean(self.cpu_ms[_WARM_UP_S:]),
            latency_ms_p99=float(np.percentile(latencies_s, 99)) * 1000,
            ticks_skipped=int(np.count_nonzero(latencies_s * tick_rate > MAX_CATCH_UP_TICKS + 1)),
        )

    def _poll_database(self) -> None:
        if self._job:
            self._job.poll(self.saved, self._now_s)
            if self._job.job.failure:
                raise BenchError(self._job.job.failure)

    def _change_data(self, world: World) -> None:
        tick_rate = world.scenario.world.tick_rate
        for player in self.players[world.tick % tick_rate :: tick_rate] * self.is_changing:
            player.data["gold"] += 1


def compare_saving(monsters: int, duration_s: float, seed: int, url: str | None) -> SavesBench:
    scenario, seconds = load_scenario(monsters=monsters, seed=seed), math.ceil(duration_s)
    with contextlib.ExitStack() as stack:
        url = url or f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/players.db"
        job = _open(url)
        stack.callback(job.job.wait)
        stack.callback(job.finish)
        udp = stack.enter_context(contextlib.closing(UdpSocket(("127.0.0.1", 0))))
        without, saving = _Server(scenario, udp, None), _Server(scenario, udp, job)
        saving.log_in()
        for _ in range(_WARM_UP_S + seconds):
            without.run_second()
            saving.run_second()
        saves_per_s = saving.saved.saves / (_WARM_UP_S + seconds)
        bench = SavesBench(url.partition(":")[0], saves_per_s, without.result(), saving.result())
        _check_saved(saving, url)
    return bench


def print_saves_bench(bench: SavesBench) -> None:
    console = terminal.new_console()
    console.print(f"{PLAYERS:,} players who each change their data every second; times are in ms")
    table = terminal.new_table("database", ">CPU a tick", ">latency p99", ">skipped")
    for name, side in (("none", bench.without), (bench.database, bench.saving)):
        times = number(side.cpu_ms_mean), number(side.latency_ms_p99)
        table.add_row(name, *times, str(side.ticks_skipped))
    terminal.print_table(console, table)
    console.print(f"{bench.saves_per_s:,.0f} saves a second add {bench.added_ms:.2f} ms to a tick.")


def _open(url: str) -> DatabaseJob:
    try:
        return DatabaseJob(url)
    except ValueError as error:
        raise BenchError(str(error)) from None


def _check_saved(server: _Server, url: str) -> None:
    from hordegrid.server.storage.database import Database

    server.is_changing = False
    for _ in range(_SETTLE_S):
        server.run_second()
    with contextlib.closing(Database(url)) as database:
        for player in server.players:
            if unpack_state(database.log_in(player.client_id).data or b"\x80") != player.data:
                raise BenchError(f"the latest data of client {player.client_id} was not saved")

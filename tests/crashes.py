"""Kill a server under load, or stop its database, and check every character.

`python -m tests.crashes sqlite 50` and `python -m tests.crashes postgresql 50` kill it 50 times.
`python -m tests.crashes outage 30` stops PostgreSQL for 30 s.
"""

import contextlib
import json
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import sqlalchemy

from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.client_sim.client.sockets import Sockets
from hordegrid.netcode import PROTOCOL_ID, mint_token
from hordegrid.server.net.logins import NO_DATABASE
from hordegrid.server.storage.database import Database
from tests.postgres import postgres
from tests.processes import serving

KEY = bytes(range(32))
MAX_LOSS_S = 5.0
GAME = """
import time
from hordegrid.server import Game

game = Game()
game.on_join(lambda world, player: player.send(player.data.get("gold", 0)))

@game.system
def trade(world):
    # Ten times a second, every character changes in several parts that must stay in step.
    if world.every(0.1):
        for player in world.players.values():
            gold = player.data.get("gold", 0) + 1
            player.data.update(gold=gold, bag=[player.client_id, gold] * 50, at_s=time.time())

@game.command("gold")
def gold(world, body):
    return {player.client_id: player.data["gold"] for player in world.players.values()}
"""


class Town:
    """A game whose players keep their client ids from one server to the next."""

    def __init__(self, folder, url, players):
        (folder / "game.py").write_text(GAME)
        (folder / "s.toml").write_text(
            'module = "game.py"\nworld = { width = 300, height = 300 }\n'
            "kinds.rat = { speed = 3, damage = 0 }\nmonsters.count = 10_000\n"
        )
        self._scenario, self._url, self.players = folder / "s.toml", url, range(players)
        self._sockets = Sockets(players + 1)
        self.clients = ClientCore(players + 1, self._sockets)

    @contextlib.contextmanager
    def server(self):
        """Yield it once every player has joined, and been given what was saved."""
        saved = self.characters() if self.clients.peers[0].welcome else {}
        with serving(self._scenario, "--database", self._url, HORDEGRID_KEY=KEY.hex()) as server:
            for peer in self.players:
                self.connect(peer, server)
            self.play(30, until=lambda: len(self.clients.with_messages) == len(self.players))
            for peer in self.players:
                assert self.clients.take_messages(peer) == [saved.get(peer, {"gold": 0})["gold"]]
            yield server

    def connect(self, peer, server):
        self.clients.disconnect(peer)
        self._sockets.open(peer, server.udp)
        token = mint_token(KEY, PROTOCOL_ID, peer, [server.udp], unix_s=time.time())
        self.clients.connect(peer, token, JoinOptions(), time.perf_counter())

    def play(self, duration_s, until=None):
        end_s = time.perf_counter() + duration_s
        while time.perf_counter() < end_s and not (until and until()):
            self.clients.poll(time.perf_counter())
            time.sleep(0.004)

    def characters(self):
        """Read them all, and check that each is whole."""
        query = sqlalchemy.text(
            "SELECT client_id, data FROM hordegrid_players WHERE length(data) > 0"
        )
        with (
            contextlib.closing(Database(self._url)) as database,
            database._transaction() as connection,
        ):
            saved = {key: msgpack.unpackb(data) for key, data in connection.execute(query)}
        for client_id, data in saved.items():
            assert data["bag"] == [client_id, data["gold"]] * 50, f"{client_id} is damaged"
        return saved


def kill_repeatedly(town, rounds):
    """Return the most play that any character lost, in seconds."""
    worst_s = 0.0
    for _ in range(rounds):
        with town.server() as server:
            # Longer than the limit, so that a character saved only on joining would fail.
            town.play(MAX_LOSS_S + random.uniform(0.1, 1.1))
            server.process.kill()
            killed_s = time.time()
        saved = town.characters()
        worst_s = max(worst_s, *(killed_s - saved[peer]["at_s"] for peer in town.players))
        assert worst_s <= MAX_LOSS_S, f"a character lost {worst_s:.1f} s"
    return worst_s


def stop_database(town, cluster, duration_s):
    """Half of the players leave during the outage. Nothing that any of them earned may be lost."""
    late, leaving = len(town.players), town.players[::2]
    with town.server() as server:
        cluster.stop()
        town.play(duration_s / 2)
        earned = json.loads(server.request("/v1/game/gold", b"")[1])
        for peer in leaving:
            town.clients.disconnect(peer)
        town.connect(late, server)
        town.play(duration_s / 2)
        assert town.clients.peers[late].close_reason == NO_DATABASE
        assert b'failing{side_job="database"} 1' in server.request("/metrics")[1]
        assert all(town.clients.peers[peer].status == Status.JOINED for peer in town.players[1::2])
        earned |= json.loads(server.request("/v1/game/gold", b"")[1])
        cluster.start()
        town.play(
            10, until=lambda: b'failing{side_job="database"} 0' in server.request("/metrics")[1]
        )
        server.process.send_signal(signal.SIGTERM)
        town.play(10, until=lambda: server.process.poll() is not None)
        assert server.process.wait(10) == 0
    saved = town.characters()
    assert [peer for peer in town.players if saved[peer]["gold"] < earned[str(peer)]] == []


if __name__ == "__main__":
    what, count = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        cluster = what != "sqlite" and stack.enter_context(postgres())
        town = Town(Path(folder), cluster.new_url() if cluster else f"sqlite:///{folder}/p", 200)
        if what == "outage":
            stop_database(town, cluster, count)
            print(f"PostgreSQL was stopped for {count} s, and none of 200 characters lost anything")
        else:
            worst_s = kill_repeatedly(town, count)
            print(
                f"{count} kills on {what}: 200 characters whole; the most lost was {worst_s:.2f} s"
            )

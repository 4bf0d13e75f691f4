"""Short runs of `tests/crashes.py`."""

import signal

from tests import crashes
from tests.postgres import postgres


def test_a_killed_server_loses_little_and_damages_nothing(tmp_path):
    town = crashes.Town(tmp_path, f"sqlite:///{tmp_path}/players.db", players=20)
    crashes.kill_repeatedly(town, 1)
    with town.server():
        assert len(town.characters()) == 20


def test_an_outage_loses_nothing_unless_the_server_must_stop_in_it_and_then_it_says_so(tmp_path):
    with postgres() as cluster:
        town = crashes.Town(tmp_path, cluster.new_url(), players=20)
        crashes.stop_database(town, cluster, 4)
        with town.server() as server:
            cluster.stop()
            town.play(0.3)
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(30) == 1
            assert "changes of 20 players were not saved" in server.process.stderr.read()

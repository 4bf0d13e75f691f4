import pytest

from hordegrid.bench import saves
from hordegrid.bench.errors import BenchError
from hordegrid.server.storage.database import Database


@pytest.fixture(autouse=True)
def few_players_and_little_waiting(monkeypatch):
    sleep = saves.time.sleep
    monkeypatch.setattr(saves, "PLAYERS", 60)
    monkeypatch.setattr(saves.time, "sleep", lambda duration_s: sleep(min(duration_s, 0.001)))


def test_each_player_is_saved_at_every_sweep(capsys):
    bench = saves.compare_saving(1000, 1, 1, None)
    assert 15 < bench.saves_per_s <= 30
    saves.print_saves_bench(bench)
    assert f"add {bench.added_ms:.2f} ms" in capsys.readouterr().out


def test_a_database_that_loses_writes_is_found_out(monkeypatch):
    monkeypatch.setattr(Database, "write", lambda *_: None)
    with pytest.raises(BenchError, match="was not saved"):
        saves.compare_saving(1000, 1, 1, None)

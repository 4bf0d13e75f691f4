"""The real databases, against the reference."""

import contextlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import msgpack
import pytest

from hordegrid.server.storage.batch import DatabaseError, Login
from hordegrid.server.storage.database import Database
from tests.postgres import postgres
from tests.server.storage.memory_table import MemoryTable

STORED = Path(__file__).parents[1] / "stored"
CLIENT_IDS = (0, 1, 1001, 2**63 - 1, 2**63, 2**64 - 1)


@pytest.fixture(scope="module")
def cluster():
    with postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/players.db"
    return request.getfixturevalue("cluster").new_url()


def opened(url):
    database = Database(url)
    database.prepare()
    return contextlib.closing(database)


def test_two_servers_on_one_database_do_as_the_reference_does(url):
    random, reference = Random(1), MemoryTable()
    with opened(url) as first, opened(url) as second:
        for _ in range(100):
            database, ids = random.choice([first, second]), random.sample(CLIENT_IDS, 3)
            assert database.log_in(ids[0]) == reference.log_in(ids[0])
            numbers = database.login_numbers(ids)
            assert numbers == reference.login_numbers(ids)
            writes = {
                each: Login(numbers.get(each, 1) - random.randint(0, 1), random.randbytes(20))
                for each in ids
            }
            database.write(writes)
            reference.write(writes)
        assert first.login_numbers([]) == {}
        assert len(first.login_numbers(list(range(40_000)))) == 3


def test_servers_that_start_and_log_in_together_each_get_a_login_of_their_own(url):
    def log_in(_):
        with opened(url) as database:
            return database.log_in(7).number

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(log_in, range(6))) == [1, 2, 3, 4, 5, 6]


def test_a_later_schema_is_refused(url):
    with opened(url) as database, database._transaction() as connection:
        connection.exec_driver_sql("UPDATE hordegrid_schema SET version = 2")
    with (
        contextlib.closing(Database(url)) as database,
        pytest.raises(DatabaseError, match="upgrade"),
    ):
        database.prepare()


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_the_stored_database_of_schema_1_opens_whole(dialect, tmp_path, request):
    if dialect == "sqlite":
        url = f"sqlite:///{shutil.copy(STORED / 'players-1.sqlite', tmp_path)}"
    else:
        import psycopg

        url = request.getfixturevalue("cluster").new_url()
        with psycopg.connect(url) as connection:
            connection.execute((STORED / "players-1.sql").read_text())
    with opened(url) as database:
        login = database.log_in(2**64 - 1)
    assert (login.number, msgpack.unpackb(login.data)) == (2, {"gold": 7, "bag": ["axe", b"\0"]})


def test_a_file_that_is_not_a_database_is_refused_and_kept(tmp_path):
    (path := tmp_path / "notes").write_text("mine " * 100)
    with pytest.raises(DatabaseError, match="notes: file is not a database"):
        Database(f"sqlite:///{path}").prepare()
    assert path.read_text() == "mine " * 100


def test_a_reader_holds_up_no_write(tmp_path):
    with opened(f"sqlite:///{tmp_path}/p") as database:
        database.log_in(1)
        with contextlib.closing(sqlite3.connect(tmp_path / "p")) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM hordegrid_players").fetchall()
            database.write({1: Login(1, b"new")})
        assert database.log_in(1).data == b"new"


@pytest.mark.parametrize(
    "text",
    ["players.db", "sqlite://p.db", "sqlite://", "mysql://u:s3cret@h/d", "postgres://u:s3cret@h:x"],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(text):
    with pytest.raises(ValueError, match="sqlite:///FILE") as refusal:
        Database(text)
    assert "s3cret" not in str(refusal.value)

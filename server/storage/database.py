"""The tables, through SQLAlchemy. Only a server that has a database imports this."""

import contextlib
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from hordegrid.server.storage.batch import DatabaseError, Login

SCHEMA_VERSION = 1
_IDS_PER_QUERY = 10_000
_SCHEMA_LOCK = int.from_bytes(b"horde", "little")
_POSTGRESQL_DEFAULTS = {
    "application_name": "hordegrid",
    # Without these, a host that has vanished would hold the thread for minutes.
    "connect_timeout": "3",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
}

_TABLES = sql.MetaData()
_SCHEMA = sql.Table("hordegrid_schema", _TABLES, sql.Column("version", sql.Integer, nullable=False))
_PLAYERS = sql.Table(
    "hordegrid_players",
    _TABLES,
    sql.Column("client_id", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("login", sql.BigInteger, nullable=False),
    sql.Column("data", sql.LargeBinary, nullable=False),
    sql.Column("logged_in_at", sql.DateTime(timezone=True), nullable=False),
)
# PostgreSQL's driver would spend ten times as long on a statement for each row.
_WRITE_ARRAYS = """
    UPDATE hordegrid_players AS old SET data = new.data
    FROM unnest(%b::bigint[], %b::bigint[], %b::bytea[]) AS new (client_id, login, data)
    WHERE old.client_id = new.client_id AND old.login = new.login"""
_WRITE_ROW = "UPDATE hordegrid_players SET data = ?3 WHERE client_id = ?1 AND login = ?2"


class Database:
    """A `PlayerTable`. One thread at a time may use it."""

    def __init__(self, url: str) -> None:
        """It connects only when it is used. A URL that cannot work raises ValueError."""
        parsed = _parse(url)
        self._is_sqlite = parsed.get_backend_name() == "sqlite"
        host = f"{parsed.host or 'localhost'}/{parsed.database or ''}"
        self.name = f"the database {parsed.database if self._is_sqlite else host}"
        """It has no password in it."""
        try:
            self._engine = sql.create_engine(parsed, pool_pre_ping=not self._is_sqlite)
        except ImportError:
            raise ValueError(
                "PostgreSQL needs its driver: install hordegrid with the extra [postgres]"
            ) from None
        except (ValueError, sql.exc.ArgumentError):
            raise ValueError("the database's URL has an option that cannot be used") from None
        if self._is_sqlite:
            sql.event.listen(self._engine, "connect", _use_write_ahead_log)

    def prepare(self) -> None:
        """Make the tables if they are not there, and refuse those of a later release."""
        with self._transaction() as connection:
            # Servers may start together.
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            _SCHEMA.create(connection, checkfirst=True)
            version = connection.scalar(sql.select(_SCHEMA.c.version))
            if version is None:
                _PLAYERS.create(connection)
                connection.execute(_SCHEMA.insert().values(version=SCHEMA_VERSION))
            elif version != SCHEMA_VERSION:
                raise DatabaseError(
                    f"{self.name} has schema {version}, and this release has {SCHEMA_VERSION}:"
                    " upgrade hordegrid"
                )

    def write(self, writes: dict[int, Login]) -> None:
        """Write each player's data, unless it has a newer login."""
        # In order, so that two servers' writes cannot deadlock.
        rows = [(_signed(client_id), *login) for client_id, login in sorted(writes.items())]
        with self._transaction() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql(_WRITE_ROW, rows)
            else:
                connection.exec_driver_sql(_WRITE_ARRAYS, tuple(map(list, zip(*rows, strict=True))))

    def login_numbers(self, client_ids: list[int]) -> dict[int, int]:
        """It asks even about nobody, which shows whether the database is there."""
        numbers, columns = dict[int, int](), _PLAYERS.c
        with self._transaction() as connection:
            for start in range(0, len(client_ids) or 1, _IDS_PER_QUERY):
                wanted = list(map(_signed, client_ids[start : start + _IDS_PER_QUERY]))
                found = sql.select(columns.client_id, columns.login).where(self._is_among(wanted))
                numbers |= {key % 2**64: login for key, login in connection.execute(found).all()}
        return numbers

    def log_in(self, client_id: int) -> Login:
        """Take a player from whichever server had it. One statement counts the login and reads."""
        insert, now = (sqlite if self._is_sqlite else postgresql).insert, datetime.now(UTC)
        statement = (
            insert(_PLAYERS)
            .values(client_id=_signed(client_id), login=1, data=b"", logged_in_at=now)
            .on_conflict_do_update(
                index_elements=["client_id"],
                set_={"login": _PLAYERS.c.login + 1, "logged_in_at": now},
            )
            .returning(_PLAYERS.c.login, _PLAYERS.c.data)
        )
        with self._transaction() as connection:
            return Login(*connection.execute(statement).one())

    def close(self) -> None:
        self._engine.dispose()

    def _is_among(self, ids: list[int]) -> sql.ColumnElement[bool]:
        if self._is_sqlite:
            return _PLAYERS.c.client_id.in_(ids)
        return _PLAYERS.c.client_id == sql.any_(sql.literal(ids, postgresql.ARRAY(sql.BigInteger)))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            # The driver's own error has neither the statement nor any player's data.
            cause = str(getattr(error, "orig", None) or type(error).__name__).partition("\n")[0]
            raise DatabaseError(f"cannot use {self.name}: {cause}") from None


def _parse(text: str) -> sql.URL:
    """No message quotes the URL, which may hold a password."""
    with contextlib.suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(text)
        if (
            url.drivername == "sqlite"
            and not url.host
            and url.database not in (None, "", ":memory:")
        ):
            return url
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            options = _POSTGRESQL_DEFAULTS | dict(url.query)
            return url.set(drivername="postgresql+psycopg", query=options)
    raise ValueError("a database's URL is sqlite:///FILE or postgresql://USER@HOST/NAME")


def _use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
    """A reader, such as a backup, then never holds up a write."""
    connection.execute("PRAGMA journal_mode = WAL")


def _signed(client_id: int) -> int:
    """SQL has no unsigned integers."""
    return client_id - (client_id >> 63 << 64)

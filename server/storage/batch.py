"""One round of work for the database. The tick fills it in, and another thread runs it."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class Login(NamedTuple):
    number: int
    """It counts the player's logins on all servers. Only the newest may write."""
    data: bytes


class DatabaseError(OSError):
    """The database cannot be reached or used."""


class PlayerTable(Protocol):
    """Everything is by client id. Each call is a transaction, and may raise DatabaseError."""

    def write(self, writes: dict[int, Login]) -> None: ...
    def login_numbers(self, client_ids: list[int]) -> dict[int, int]: ...
    def log_in(self, client_id: int) -> Login: ...


@dataclass
class Batch:
    writes: dict[int, Login]
    checks: list[int]
    """Those whose newest login is wanted."""
    loads: list[int]
    # The outcome
    login_numbers: dict[int, int] = field(default_factory=dict)
    logins: dict[int, Login] = field(default_factory=dict)
    failure: str | None = None

    def run(self, table: PlayerTable) -> None:
        """The writes come first, so that a player who left and came back loads what it left."""
        try:
            if self.writes:
                table.write(self.writes)
            self.login_numbers = table.login_numbers(self.checks)
            self.logins = {client_id: table.log_in(client_id) for client_id in self.loads}
        except DatabaseError as error:
            self.failure = str(error)

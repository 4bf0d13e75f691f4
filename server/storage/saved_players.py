"""Which players this server holds, and what of their data is yet to be written. It does no I/O."""

import math
from collections import deque
from dataclasses import dataclass

from hordegrid.server.logs import log_error
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.snapshot.game_state import pack_what_can_be, unpack_state
from hordegrid.server.state.players.player import Player
from hordegrid.server.state.players.roster import Roster
from hordegrid.server.storage.batch import Batch, Login

SWEEP_S = 2.0
"""Each player's data is compared with what was last saved this often. That finds any change."""
BATCH_EVERY_S = 0.25
RETRY_EVERY_S = 1.0
MAX_DATA_BYTES = 1 << 20
SUPERSEDED = "this player has logged in on another server"
DAMAGED = "this player's saved data cannot be read"
_EMPTY = b"\x80"


@dataclass(eq=False)
class Claim:
    """This server's hold on a client id, from the request to load it until its player has left."""

    client_id: int
    login: Login | None = None
    """Once it has loaded: its data is that which was last read or queued for writing."""
    player: Player | None = None
    confirmed_in: int = 0
    """The last batch that showed its login to be the newest."""
    is_over: bool = False
    """It has been given up, or lost to a newer login."""
    is_damaged: bool = False
    fault: str = ""


class SavedPlayers:
    """A player has one write waiting at most, and nobody joins while the database is away."""

    def __init__(self, roster: Roster) -> None:
        self.is_database_away = False
        self.batches = self.saves = self.faults = 0
        self._claims: dict[int, Claim] = {}
        self._unswept: deque[Claim] = deque()
        self._sweeps_due, self._swept_s = 0.0, math.inf
        # For the next batch, by client id
        self._writes: dict[int, Login] = {}
        self._asked: dict[int, Claim] = {}
        self._is_urgent, self._next_batch_s = False, -math.inf
        # In the batch that is running
        self._running: tuple[Batch, dict[int, Claim]] | None = None
        roster.on_removed = self._on_removed

    @property
    def unsaved(self) -> int:
        """How many players have changes that are waiting for the database."""
        return len(self._writes.keys() | (self._running[0].writes.keys() if self._running else ()))

    def claim(self, client_id: int) -> tuple[Claim, int]:
        """Load a player, or check that it is still this server's.

        Return its claim, and the number of the batch that will tell.
        """
        claim = self._claims.setdefault(client_id, Claim(client_id))
        if not claim.is_over:
            self._asked[client_id], self._is_urgent = claim, True
        return claim, self.batches + 1

    def attach(self, claim: Claim, player: Player) -> None:
        claim.player = player
        self._unswept.append(claim)

    def abandon(self, claim: Claim) -> None:
        """Give up a claim whose client has gone, unless that has a player."""
        if claim.player is None:
            self._release(claim)

    def sweep(self, now_s: float) -> None:
        """Look for changes in this tick's share of the players."""
        share = min(max(now_s - self._swept_s, 0) / SWEEP_S, 1)
        due, self._sweeps_due = divmod(self._sweeps_due + share * len(self._unswept), 1)
        self._swept_s = now_s
        for _ in range(min(int(due), len(self._unswept))):
            if not (claim := self._unswept.popleft()).is_over:
                self._queue_changes(claim)
                self._asked[claim.client_id] = claim
                self._unswept.append(claim)

    def take_batch(self, now_s: float) -> Batch | None:
        """Return a batch if one is due. Run it, and then call `finish_batch`."""
        is_due = now_s >= self._next_batch_s or (self._is_urgent and not self.is_database_away)
        if self._running or not is_due:
            return None
        asked, writes = self._asked, self._writes
        checks = [client_id for client_id, claim in asked.items() if claim.login]
        batch = Batch(writes, checks, loads=[each for each in asked if not asked[each].login])
        self._asked, self._writes, self._is_urgent, self._running = {}, {}, False, (batch, asked)
        is_idle = self.is_database_away or not self._claims
        self._next_batch_s = now_s + (RETRY_EVERY_S if is_idle else BATCH_EVERY_S)
        self.batches += 1
        return batch

    def finish_batch(self) -> None:
        assert self._running
        (batch, asked), self._running = self._running, None
        self.is_database_away = batch.failure is not None
        if batch.failure:
            self._writes = batch.writes | self._writes
            return
        self.saves += len(batch.writes)
        for client_id, claim in asked.items():
            claim.confirmed_in = self.batches
            if claim.login is None:
                self._load(claim, batch.logins[client_id])
            elif batch.login_numbers.get(client_id) != claim.login.number and not claim.is_over:
                self._lose(claim)

    def _load(self, claim: Claim, login: Login) -> None:
        claim.login = login._replace(data=login.data or _EMPTY)
        try:
            unpack_state(claim.login.data)
        except (ValueError, TypeError):
            claim.is_damaged = True
            self._report(claim, "its saved data is not a msgpack map, so it cannot join")

    def _lose(self, claim: Claim) -> None:
        claim.is_over = True
        if claim.player:
            claim.player.kick(SUPERSEDED)
        else:
            self._release(claim)

    def _on_removed(self, player: Player) -> None:
        if (claim := self._claims.get(player.client_id)) and claim.player is player:
            if not claim.is_over:
                self._queue_changes(claim)
            self._is_urgent = True
            self._release(claim)

    def _release(self, claim: Claim) -> None:
        claim.is_over = True
        for claims in (self._claims, self._asked):
            if claims.get(claim.client_id) is claim:
                del claims[claim.client_id]

    def _queue_changes(self, claim: Claim) -> None:
        assert claim.player
        assert claim.login
        try:
            data, faults = pack_what_can_be(claim.player.data, "player.data")
        except ArchiveError as error:
            data, faults = claim.login.data, [str(error)]
        if len(data) > MAX_DATA_BYTES:
            data, faults = claim.login.data, [f"player.data has over {MAX_DATA_BYTES:,} bytes"]
        if faults:
            self._report(claim, faults[0])
        if data != claim.login.data:
            claim.login = self._writes[claim.client_id] = Login(claim.login.number, data)

    def _report(self, claim: Claim, fault: str) -> None:
        self.faults += 1
        if fault != claim.fault:
            claim.fault, client = fault, str(claim.client_id)
            log_error("bad_player_data", f"client {client}: {fault}", client=client, cause=fault)

"""The players that are waiting for the database before they join, or take over."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hordegrid.netcode.session.control_messages import Hello
from hordegrid.server.storage.saved_players import Claim, SavedPlayers

LOGIN_WAIT_S = 5.0
NO_DATABASE = "the server cannot reach its database of players; try again later"


class _Waiting(NamedTuple):
    hello: Hello
    claim: Claim
    batch: int
    deadline_s: float


class Logins:
    def __init__(self, saved: SavedPlayers, has_player: Callable[[int], bool]) -> None:
        """`has_player` says whether a connection of a client id has a player to take over."""
        self.saved, self._has_player = saved, has_player
        self._waiting: OrderedDict[int, _Waiting] = OrderedDict()  # by slot, oldest first

    def start(self, slot: int, client_id: int, hello: Hello, now_s: float) -> None:
        self._waiting[slot] = _Waiting(hello, *self.saved.claim(client_id), now_s + LOGIN_WAIT_S)

    def cancel(self, slot: int) -> None:
        if waiting := self._waiting.pop(slot, None):
            self.saved.abandon(waiting.claim)

    def take_finished(self, most: int, now_s: float) -> Iterator[tuple[int, Hello, Claim | None]]:
        """Yield slots with their claims, or with None if the database has not answered."""
        for _ in range(min(most, len(self._waiting))):
            if not self._waiting:
                return
            slot, (hello, claim, batch, deadline_s) = next(iter(self._waiting.items()))
            is_leaving = claim.player is not None and not self._has_player(claim.client_id)
            is_answered = claim.confirmed_in >= batch
            if is_answered and not (claim.is_over or is_leaving):
                del self._waiting[slot]
                yield slot, hello, claim
            elif self.saved.is_database_away or now_s >= deadline_s:
                self.cancel(slot)
                yield slot, hello, None
            elif is_answered or claim.is_over:
                # Its earlier player must first leave, and be saved.
                del self._waiting[slot]
                self._waiting[slot] = _Waiting(
                    hello, *self.saved.claim(claim.client_id), deadline_s
                )
            else:
                return

"""Whose secrets each client sees. A player has its own eyes, and a spectator its token's."""

from collections import defaultdict

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send.clients import EVERY_TEAM
from hordegrid.netcode.replication.wire.grid import PUBLIC
from hordegrid.netcode.session.grants import Grant
from hordegrid.server.state.entities import Entities, row_of
from hordegrid.server.state.teams import is_latest_in_row
from hordegrid.spatial.jit import Records, kernel, layout, records

EYES = layout(team_audience="i4", player_slot="i4")
"""A client has those of the player in a slot, or if that is NONE, those of a team."""


class Eyes:
    def __init__(self, slots: int) -> None:
        self.table = records(slots, EYES)
        self.table["player_slot"] = NONE
        self._player_slots: dict[int, int] = {}  # by client id
        self._watchers: defaultdict[int, set[int]] = defaultdict(set)  # likewise, their slots

    def open(self, slot: int, client_id: int, grant: Grant) -> None:
        if grant.role == "player":
            self._player_slots[client_id] = slot
            self.table["player_slot"][[slot, *self._watchers.get(client_id, ())]] = slot
        elif grant.sees_client is not None:
            self._watchers[grant.sees_client].add(slot)
            self.table["player_slot"][slot] = self._player_slots.get(grant.sees_client, NONE)
        elif grant.sees_team is not None:
            team = grant.sees_team
            self.table["team_audience"][slot] = EVERY_TEAM if team == "all" else 1 + team

    def close(self, slot: int, client_id: int, grant: Grant) -> None:
        self.table[slot] = PUBLIC, NONE
        if self._player_slots.pop(client_id, None) is not None:
            self.table["player_slot"][list(self._watchers.get(client_id, ()))] = NONE
        if grant.sees_client is not None:
            self._watchers[grant.sees_client].discard(slot)
            if not self._watchers[grant.sees_client]:
                del self._watchers[grant.sees_client]


@kernel
def apply_eyes(entities: Entities, players: Records, eyes: Records, views: Records) -> None:
    """Call this with each new frame."""
    for slot in range(len(views)):
        view, watched = views[slot], eyes[slot].player_slot
        view.team_audience, view.private_cell = eyes[slot].team_audience, NONE
        if watched != NONE and is_latest_in_row(entities, players[watched].id):
            view.team_audience = 1 + entities.traits[row_of(players[watched].id)].team
            view.private_cell = watched

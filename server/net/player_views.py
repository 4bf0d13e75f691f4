"""A player's view follows the player, and tells its client what prediction needs."""

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send.clients import phase_in_kernel
from hordegrid.netcode.replication.wire.inputs import SPEED_STEPS
from hordegrid.netcode.replication.wire.movement_notice import write_movement
from hordegrid.server.state.entities import Entities, is_alive, row_of
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Bytes, Records, kernel

_JUMP = 8 * UNITS_PER_M
_RUN_TICKS = 4
"""A player has jumped if one tick took it so much further than it runs in so many."""


@kernel
def centre_views(entities: Entities, players: Records, views: Records) -> None:
    """A dead player's view stays where it died. `TerrainFeed` ends a view's wait after a jump."""
    for slot in range(len(players)):
        view, player = views[slot], players[slot]
        if is_alive(entities, player.id):
            row = row_of(player.id)
            x, y = entities.x[row], entities.y[row]
            reach = _JUMP + _RUN_TICKS * player.speed // SPEED_STEPS
            if max(abs(x - view.player_x), abs(y - view.player_y)) > reach:
                view.has_jumped_or_died = True
                view.is_waiting = view.waits_for_terrain
            view.speed, view.player_row, view.player_x, view.player_y = player.speed, row, x, y
            if not view.is_waiting:
                view.x, view.y = x, y
        elif view.player_row != NONE:
            view.speed, view.player_row, view.has_jumped_or_died = 0, NONE, True


@kernel
def write_notices(
    entities: Entities,
    players: Records,
    states: Records,
    views: Records,
    notices: Bytes,
    phase: int,
    frame_ticks: int,
) -> None:
    """Write the movement notices of the clients whose send passes fall on this tick."""
    tick = entities.counts[0].tick
    for slot in range(len(players)):
        view, player = views[slot], players[slot].id
        if player >= 0 and phase_in_kernel(view.send_slot, frame_ticks) == phase:
            is_still = view.is_waiting or not is_alive(entities, player)
            status = entities.statuses[0 if is_still else row_of(player)]
            view.notice_bytes = write_movement(
                notices[slot], states[slot].movement, status, tick, is_still
            )

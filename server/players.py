"""Players move by inputs, at the server's pace however fast those arrive."""

from hordegrid.netcode.replication.inputs import velocity_of
from hordegrid.netcode.replication.viewers import INPUT_QUEUE
from hordegrid.server.entities import Entities, is_alive, row_of
from hordegrid.server.rules import Rules
from hordegrid.spatial.jit import Records, kernel, layout

PLAYER = layout(
    id="i8",  # NO_ENTITY in an empty slot
    # This tick's command
    input="i8",
    steps="i8",  # ticks' worth of it: 0 while inputs are late, 2 while they catch up
)
MAX_SAVED_TICKS = 15
"""Ticks without input that a player may make up for. Over any time it gains no more than this."""
_CALM_BACKLOG_INPUTS = 2


@kernel
def pace_inputs(
    viewers: Records, players: Records, saved_ticks: Records, period_ticks: int
) -> None:
    """Turn each client's queued inputs into its player's command for this tick."""
    for slot in range(len(players)):
        viewer, player = viewers[slot], players[slot]
        saved = min(saved_ticks[slot] + 1, MAX_SAVED_TICKS)
        backlog = viewer.inputs_received * period_ticks - viewer.input_ticks
        number, done = divmod(viewer.input_ticks, period_ticks)
        pace = 2 if backlog > _CALM_BACKLOG_INPUTS * period_ticks else 1
        player.steps = min(pace, saved, backlog, period_ticks - done) if viewer.is_active else 0
        if player.steps:
            player.input = viewer.inputs[number % INPUT_QUEUE]
        elif saved == MAX_SAVED_TICKS:
            player.input = 0
        viewer.input_ticks += player.steps
        saved_ticks[slot] = saved - player.steps


@kernel
def move_players(rules: Rules, entities: Entities, players: Records) -> None:
    for slot in range(len(players)):
        player = players[slot]
        if is_alive(entities, player.id):
            row = row_of(player.id)
            vx, vy = velocity_of(player.input, rules.player_speed)
            # The velocity stands through a short wait for input, as it is still the best forecast.
            entities.vx[row], entities.vy[row] = vx, vy
            entities.x[row] = min(max(entities.x[row] + vx * player.steps, 0), rules.max_x)
            entities.y[row] = min(max(entities.y[row] + vy * player.steps, 0), rules.max_y)


@kernel
def centre_views(entities: Entities, players: Records, viewers: Records) -> None:
    for slot in range(len(players)):
        if is_alive(entities, players[slot].id):
            row = row_of(players[slot].id)
            viewers[slot].x, viewers[slot].y = entities.x[row], entities.y[row]

"""How bots steer: run in a straight line, turn now and then, and stay in their area."""

import math
from typing import Any, NamedTuple

from hordegrid.netcode.replication.inputs import pack_input
from hordegrid.spatial import rng
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import Column, Record, Records, inline, kernel, layout

BOT = layout(is_playing="?", stream="i8", turns="i8", turn_at_s="f8", x="f8", y="f8")
_LOOK_AHEAD_S = 0.6
"""A bot sees itself a round trip late, so it turns this long before it would leave its area."""
_TRIES = 16


class Habits(NamedTuple):
    """Lengths are in units."""

    centre_x: float
    centre_y: float
    half_width: float
    half_height: float
    is_disc: bool
    look_ahead: float
    shortest_turn_s: float
    longest_turn_s: float


def habits_of(scenario: dict[str, Any]) -> Habits:
    """Read the scenario that `/v1/info` gives."""
    width, height = scenario["world"]["width"], scenario["world"]["height"]
    area = scenario["areas"].get(scenario["players"]["area"], {})
    x, y = area.get("centre") or (width / 2, height / 2)
    size = area.get("size")
    look_ahead = scenario["players"]["speed"] * _LOOK_AHEAD_S
    lengths = (float(to_units(m)) for m in (x, y, (size or width) / 2, (size or height) / 2))
    x, y, half_width, half_height = lengths
    shortest_s, longest_s = map(float, scenario["bots"]["turn_every"])
    is_disc = area.get("shape") == "disc"
    return Habits(
        x, y, half_width, half_height, is_disc, float(to_units(look_ahead)), shortest_s, longest_s
    )


@kernel
def steer(
    habits: Habits, bots: Records, states: Records, next_inputs: Column, now_s: float
) -> None:
    for peer in range(len(bots)):
        bot, state = bots[peer], states[peer]
        if not (bot.is_playing and state.parcels_end):
            continue
        x, y = state.view_x - habits.centre_x, state.view_y - habits.centre_y
        if now_s >= bot.turn_at_s or _heads_out(habits, bot, x, y):
            _turn(habits, bot, x, y, now_s)
            next_inputs[peer] = pack_input(bot.x, bot.y)


@inline
def _turn(habits: Habits, bot: Record, x: float, y: float, now_s: float) -> None:
    for _ in range(_TRIES):
        bot.turns += 1
        bits = rng.draw(bot.stream, bot.turns)
        dx, dy = rng.heading(bits, 1 << 14)
        bot.x, bot.y = dx / (1 << 14), dy / (1 << 14)
        if not _heads_out(habits, bot, x, y):
            break
    spread_s = habits.longest_turn_s - habits.shortest_turn_s
    bot.turn_at_s = now_s + habits.shortest_turn_s + spread_s * rng.between(bits, 0, 1000) / 1000


@inline
def _heads_out(habits: Habits, bot: Record, x: float, y: float) -> bool:
    ahead = _remoteness(habits, x + bot.x * habits.look_ahead, y + bot.y * habits.look_ahead)
    return ahead > 1 and ahead >= _remoteness(habits, x, y)


@inline
def _remoteness(habits: Habits, x: float, y: float) -> float:
    """0 at the area's centre and 1 on its edge."""
    x, y = x / habits.half_width, y / habits.half_height
    return math.hypot(x, y) if habits.is_disc else max(abs(x), abs(y))

"""Skirmishers: they roam the town as any bot does, and fight the nearest foe in their own way."""

import numpy as np

from hordegrid.client_sim import Bot, BotScript

KNIGHT, ROGUE, RANGER = 1, 2, 3

bots = BotScript()


@bots.on_message
def choose(bot: Bot, message):
    if roles := message.get("choose"):
        bot.send({"role": roles[bot.number // 2 % len(roles)]})


@bots.every(0.5)
def fight(bot: Bot):
    seen, (x, y) = bot.entities(), bot.position
    mine = np.flatnonzero(seen["id"] == bot.player_id)
    if not len(mine):
        return
    role, team = seen["role"][mine[0]], seen["team"][mine[0]]
    is_foe = (seen["team"] != team) & (seen["kind"] < bot.kinds.index("coin"))
    offsets = np.column_stack([seen["x"] - x, seen["y"] - y])[is_foe]
    distances = np.hypot(*offsets.T)
    distance = distances.min(initial=np.inf)
    if role == KNIGHT:
        bot.set_button("special", (distances < 3).sum() > 2)
    elif role == ROGUE:
        bot.set_button("special", distance > 4 and bot.random.random() < 0.2)
    if distance < 20:
        bot.attack(attack_for(bot, role, distance), aim=offsets[distances.argmin()])


def attack_for(bot: Bot, role, distance):
    if role == KNIGHT:
        return "bash" if bot.random.random() < 0.2 else "cleave"
    if role == ROGUE:
        return "stab" if distance < 2.5 else "dash"
    return "bow"

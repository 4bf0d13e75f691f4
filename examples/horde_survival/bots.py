"""Survivors: shoot the nearest monster, back away from it, and shop."""

import numpy as np

from hordegrid.client_sim import Bot, BotScript

bots = BotScript()


@bots.every(0.25)
def fight(bot: Bot):
    seen, (x, y) = bot.entities(), bot.position
    offsets = np.stack([seen["x"] - x, seen["y"] - y], 1)[seen["kind"] >= 0]
    distances = np.hypot(*offsets.T)
    homeward = (np.array([bot.grid.width, bot.grid.height]) / 2 - (x, y)) / 20
    if not (distances < 12).any():
        bot.move(*homeward)
        return
    nearest = offsets[distances.argmin()]
    bot.attack("nova" if (distances < 4).sum() > 8 else "shotgun", aim=nearest)
    bot.move(*(homeward - nearest / max(distances.min(), 0.1)))


@bots.every(1)
def shop(bot: Bot):
    seen, prices = bot.entities(), bot.state.get("prices")
    is_me = seen["id"] == bot.player_id
    if prices and is_me.any():
        item = "medkit" if seen["health"][is_me][0] < 80 else ("boots", "aura")[bot.number % 2]
        if seen["gold"][is_me][0] >= prices[item]:
            bot.send({"buy": item})


@bots.on_message
def remember(bot: Bot, message):
    bot.state.update(message)

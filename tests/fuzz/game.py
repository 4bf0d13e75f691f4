"""A game that uses all of protocol 2, whatever state it is given. `secrets.toml` has its data."""

import numpy as np

from hordegrid.server import Game

game = Game()
game.field("master", holds="id")
game.field("heat", 0.5, holds="float", seen_by="team")
game.field("gold", seen_by="owner")
game.field("plan", seen_by="server")
game.button("hide")
game.axis("lean")


@game.on_join
def enlist(world, player):
    world.set_team(player.id, 1 + player.id % 2)
    world.set(player.id, gold=7)
    player.track(_some(world))


@game.on_hits
def bash(world, hits):
    world.stun(hits["id"][::3], 0.2)
    world.scale_speed(hits["id"], 0.5, 0.5)


@game.node("shout")
def shout(world, ids):
    world.emit("shout", world.random.uniform(0, 30, (len(ids), 2)), 3, source=ids)


@game.system
def stir(world):
    if world.every(0.05):
        pets, masters = np.split(_some(world, 4), 2)
        world.follow(pets, np.where(pets == masters, -1, masters))
        world.set(pets, master=masters, heat=world.tick / 4, plan=1)
        world.hide(np.append(_some(world), world.pressed("hide")))
        world.show(_some(world))
        world.shoot("arrow", world.random.uniform(0, 30, (2, 2)), (1, 1), attacker=masters)
        world.spawn("coin", (9, 9))


def _some(world, count=5):
    return world.random.choice(world.columns["id"][world.columns["id"] >= 0], count)

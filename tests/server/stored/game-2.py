"""The game of the stored files of format 2. The recording holds this file's hash: never edit it."""

from hordegrid.server import Game

game = Game()
game.field("master", holds="id")
game.field("heat", 0.5, holds="float", seen_by="team")
game.button("hide")
game.axis("lean")


@game.on_join
def enlist(world, player):
    world.set_team(player.id, 1)
    world.follow(world.spawn("wolf", world.positions(player.id), master=player.id), player.id)


@game.on_hits
def chill(world, hits):
    world.scale_speed(hits["id"], 0.5, 1)


@game.system
def read_inputs(world):
    world.hide(world.pressed("hide"))
    world.set(world.inputs["id"], heat=world.inputs["lean"])

"""A game that answers: it echoes each message, and emits an event for each wave."""

from hordegrid.server import Game

game = Game()
game.button("wave")


@game.on_message
def echo(world, player, message):
    player.send(message)


@game.system
def wave(world):
    if len(pressed := world.pressed("wave")):
        world.emit("waved", world.positions(pressed))

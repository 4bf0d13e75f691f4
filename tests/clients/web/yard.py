"""A game that answers each message and input of a player, and can replace its monsters."""

from hordegrid.server import Game

game = Game()
game.field("throttle", holds="float")
game.field("friend", holds="id")
game.button("wave")
game.axis("throttle")


@game.on_message
def echo(world, player, message):
    player.send(message)


@game.system
def answer_inputs(world):
    players = world.inputs["id"]
    world.set(players, throttle=world.inputs["throttle"], friend=players)
    for player in world.pressed("wave"):
        world.emit("wave", world.positions(player), 7)


@game.command("replace")
def replace(world, body):
    old = world.columns["id"][world.columns["kind"] >= 0][:20]
    places = world.positions(old)
    world.despawn(old)
    world.spawn("sheep", places)

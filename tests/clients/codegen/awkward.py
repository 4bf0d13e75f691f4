"""A game with awkward names. It answers a player's button with an event that holds the axis."""

from hordegrid.server import Game

game = Game()
for name in ("class", "Kind", "to_string", "entity_fields", "_entity", "__proto__", "größe"):
    game.field(name)
game.field("secret_plan", seen_by="server")
game.field("float", 0.5, holds="float")
game.field("hordegrid", holds="id")
game.button("int")
game.button("_")
game.axis("default")
game.axis("Default")
game.event("undeclared")
BOOM = game.event('1 "bööm"')


@game.on_join
def greet(world, player):
    fields = {"class": 3, "Kind": 4, "__proto__": 5, "größe": 6, "float": 2.25}
    world.spawn("fire imp", [(10, 10)], hordegrid=player.id, **fields)


@game.system
def answer(world):
    inputs = world.inputs
    for axis in inputs["Default"][inputs["_"]] if world.every(0.2) else ():
        world.emit(BOOM, (10, 10), round(axis * 127))
        world.emit("a surprise", (10, 10))

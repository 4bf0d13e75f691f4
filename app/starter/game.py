"""The rules of the game. They run on the server."""

from hordegrid.server import Game, Player, World

game = Game()
game.field("score")


@game.on_join
def greet(world: World, player: Player) -> None:
    player.send({"welcome": f"{len(world.players)} playing"})


@game.system
def score_kills(world: World) -> None:
    killers = world.deaths["killer"]
    for row in world.rows(killers[world.is_alive(killers)]):
        world.columns["score"][row] += 1

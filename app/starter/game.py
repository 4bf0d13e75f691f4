"""The rules of the game. They run on the server."""

from hordegrid.server import Game, Player, World

game = Game()
game.field("score")


@game.on_join
def greet(world: World, player: Player) -> None:
    world.set(player.id, score=player.data.get("score", 0))
    player.send({"welcome": f"{len(world.players)} playing"})


@game.system
def score_kills(world: World) -> None:
    for killer in world.deaths["killer"]:
        if player := world.players.get(killer):
            player.data["score"] = player.data.get("score", 0) + 1  # The database keeps it.
            world.set(killer, score=player.data["score"])

"""Skirmish, with commands by which a test sets the stage."""

import runpy
from pathlib import Path

game = runpy.run_path(Path(__file__).parents[3] / "examples/skirmish/game.py")["game"]


@game.command("teleport")
def teleport(world, body):
    world.teleport(body["id"], body["to"])


@game.command("damage")
def damage(world, body):
    world.damage(body["id"], body["amount"])


@game.command("spawn")
def spawn(world, body):
    world.stun(world.spawn(body["kind"], body["at"], **body["fields"]), body.get("stun_s", 60))


@game.command("hide")
def hide(world, body):
    world.hide(body["id"])


@game.command("describe")
def describe(world, body):
    names = ("health", "gold", "is_hidden")
    position = world.positions(body["id"])[0].tolist()
    return {name: world.get(body["id"], name).item() for name in names} | {"at": position}


@game.on_start
def clear_the_ground(world):
    world.set_blocked(0, 0, world.blocked[:128, :128] & False)

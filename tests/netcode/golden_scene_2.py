"""A player's session under protocol 2. `python -m tests.netcode.golden_scene_2` prints it."""

import msgpack

from hordegrid.netcode import Grant
from hordegrid.netcode.replication.wire.codec import STATE_PACKET
from hordegrid.server import Game
from tests.rig import Rig
from tests.server.arena import arena_scenario, put

GRANT = Grant("spectator", 48, 100_000, b"guild 7", sees_client=12345)


def all_packets():
    """The player sees a foe and a hidden ally, tracks a far one, shoots, and is then slowed."""
    game = Game()
    game.field("master", holds="id")
    game.field("energy", 1.5, holds="float", seen_by="team")
    game.field("gold", seen_by="owner")
    game.button("block")
    rig = Rig(arena_scenario(), game=game)
    payloads, world = rig.tap_payloads(), rig.world
    rig.join()
    rig.run(0.1)
    (player,) = world.players.values()
    world.teleport(player.id, (100, 100))
    world.set_team(player.id, 1)
    world.set(player.id, gold=99)
    foe, rogue = put(world, "dummy", (110, 100), (100, 110), team=2, energy=7)
    ally, far = put(world, "dummy", (105, 105), (240, 20), team=1, energy=0.25, master=player.id)
    world.hide(ally)
    player.track(far)
    rig.run(0.2)
    world.hide(rogue)
    world.emit("boom", (102, 103), -3)
    world.shoot("arrow", (100, 100), (1, 0), attacker=player.id)
    world.scale_speed(player.id, 0.5, 10)
    rig.run(0.3)
    assert world.get(foe, "health") < 100

    made = {"token user data": GRANT.pack()}
    made["welcome"] = msgpack.packb(rig.peers.peers[0].welcome.model_dump())
    packets = (payload for _, payload in payloads if payload[0] == STATE_PACKET)
    return made | {f"down state {number}": packet for number, packet in enumerate(packets)}


if __name__ == "__main__":
    print("# Protocol 2, from tests/netcode/golden_scene_2.py: all that one player was sent.")
    print(*(f"{name}: {content.hex()}" for name, content in all_packets().items()), sep="\n")

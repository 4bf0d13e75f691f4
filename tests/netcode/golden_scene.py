"""What our encoders make of fixed input. `python -m tests.netcode.golden_scene` prints it."""

from random import Random
from unittest import mock

import numpy as np

from hordegrid.netcode import PROTOCOL_ID, Grant, mint_token
from hordegrid.netcode.channels.channel import Channel, ReliableChannels
from hordegrid.netcode.datagrams import append, contents, new_batch
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import HIT, NO_ENTITY, WorldColumns
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.netcode.replication.wire.inputs import pack_attack, pack_move
from hordegrid.netcode.session.control_messages import Goodbye, Heartbeat, Hello, Look, Welcome
from hordegrid.netcode.transport import ClientTransport, ServerTransport
from hordegrid.server.state.entities import REMOVAL
from tests.netcode.transport.batches import batch_of, sealed, updated
from tests.netcode.transport.standard import KEY, SERVER, UNIX_S

GRID = Grid(96, 32)
GRANT = Grant("spectator", 48, 100_000, b"guild 7")
CLIENT = ("127.0.0.1", 50000)
CLIENT_ID = 12345
TO_SERVER = [
    Hello(
        protocol=1, checksum=GRID.checksum, centre=(16384, 16384), radius=20480, byte_budget=9000
    ),
    Look(centre=(-5, 7), radius=1024),
    Heartbeat(checksum=GRID.checksum),
]
TO_CLIENT = [
    Welcome(
        protocol=1,
        grid=GRID.to_message(),
        checksum=GRID.checksum,
        tick=300,
        tick_rate=60,
        period_ticks=3,
        client_id=CLIENT_ID,
        radius=20480,
        byte_budget=9000,
        player_id=None,
        kinds=["rat"],
        attacks=["cast"],
    ),
    Goodbye(reason="that is all"),
]
FIRST_TICK, LAST_TICK = 300, 324
BIG_ID = (1 << 53) - 1


def fixed_secrets():
    random = Random(0)
    return mock.patch.multiple("secrets", token_bytes=random.randbytes, randbits=random.getrandbits)


def new_server():
    with fixed_secrets():
        return ServerTransport(KEY, PROTOCOL_ID, [SERVER], 4)


def transport_packets():
    with fixed_secrets():
        token = mint_token(
            KEY, PROTOCOL_ID, CLIENT_ID, [SERVER], unix_s=UNIX_S, user_data=GRANT.pack()
        )
    server, client, made = new_server(), ClientTransport(1), {"token": token}

    def up(name, rows):
        made[name] = rows[0][0]
        server.receive(batch_of([(made[name], 0, CLIENT)]), 0.0, UNIX_S)

    def down(name, rows):
        made[name] = rows[0][0]
        client.receive(batch_of([(made[name], 0, SERVER)]), 0.0)

    client.connect(0, token, 0.0)
    up("up request", updated(client, 0.0))
    down("down challenge", updated(server, 0.0))
    up("up response", updated(client, 0.0))
    down("down keep-alive", updated(server, 0.0))
    up("up payload", sealed(client, 0.0, [(0, b"ping")]))
    down("down payload", sealed(server, 0.0, [(0, b"pong")]))
    client.disconnect(0)
    up("up disconnect", updated(client, 0.0))
    return made


def channel_payloads():
    made = {}
    for way, messages in (("up", TO_SERVER), ("down", TO_CLIENT)):
        sender, receiver = ReliableChannels(), ReliableChannels()
        for message in messages:
            # Keys that are added later are left out, as a peer of this release would.
            keys = {"type", *message.model_fields_set}
            sender.send(Channel.CONTROL, message.model_dump(include=keys))
            [made[f"{way} fragment {message.type}"]] = sender.flush(0.0, 1.0)
        receiver.receive(made[f"{way} fragment {messages[-1].type}"])
        [made[f"{way} acknowledgement of the last alone"]] = receiver.flush(0.0, 1.0)
    return made


def world_payloads():
    """Six entities that each do one thing, beside a crowd whose keyframe needs two parts."""
    count = 6 + 170
    world = WorldColumns(
        id=np.array([1, 2, 3, 4, 5, BIG_ID, *range(100, 270)]),
        x=np.array([1000, 2000, 3000, 32_000, 5000, 6000, *range(40_000, 57_000, 100)], np.int32),
        y=np.full(count, 16_000, np.int32),
        vx=np.array([0, 0, 0, 100, 50, -3] + [0] * 170, np.int16),
        vy=np.zeros(count, np.int16),
        fields=np.array([[0] * count, [100] * count], np.int32),
    )
    world.fields[:, 5] = -1, 300
    publisher = Publisher(GRID, tick_rate=60, period_ticks=3, tolerance_m=0.25)
    publisher.start(world, count, FIRST_TICK - 3)
    sender = Sender(publisher.geometry, 1)
    sender.add_client(0, 16_384, 16_384, 20_480, 256_000, protocol=1)
    client, batch, made = ReplicaSet(GRID, 60, 3, 1), new_batch(8), {}
    client.open(0, FIRST_TICK, FIRST_TICK / 60, protocol=1)
    client.next_inputs[0] = pack_move(-1, 0.5) | pack_attack(["cast"], "cast", (0, 1), 299)

    for tick in range(FIRST_TICK, LAST_TICK + 1):
        world.x[:] += world.vx
        removals, hits = np.zeros(2 * (tick == 302), REMOVAL), np.zeros(int(tick == 305), HIT)
        if tick == 302:
            removals["id"], removals["row"] = world.id[:2], (0, 1)
            removals["reason"], world.id[:2] = (codec.DIED, codec.DESPAWNED), NO_ENTITY
        elif tick == 305:
            hits[0], world.fields[1, 2] = (3, BIG_ID, 2, 25, 0, 0), 75
        elif tick == 307:
            world.vx[4] = -50
        elif tick == 323:
            sender.views[0]["radius"] = 1024
        frame = publisher.publish(world, count, removals, hits, tick, [sender.feedback()])
        sender._clients.send_states["loss"] = 0.15 * (tick == 306)
        batch.fill[0] = 0
        for payloads in sender.send(frame, tick, tick / 60):
            for _, packet in contents(payloads):
                # The stored files label FEC, state and ack packets with their older names.
                kind = "parity" if packet[0] == codec.FEC_PACKET else "parcel"
                made[f"down {kind} {sum(kind in name for name in made)}"] = packet
                append(batch, packet, 0)
        client.receive(batch, tick / 60)
        batch.fill[0] = 0
        client.update(batch, tick / 60 + 0.001)
        for _, ack in contents(batch):
            made[f"up receipt at tick {tick}"] = ack
        sender.read_acks(batch, tick / 60 + 0.002)
    return made


def all_packets():
    return transport_packets() | channel_payloads() | world_payloads()


if __name__ == "__main__":
    print("# Protocol 1, from tests/netcode/golden_scene.py. Up is from the client to the server.")
    print(*(f"{name}: {content.hex()}" for name, content in all_packets().items()), sep="\n")

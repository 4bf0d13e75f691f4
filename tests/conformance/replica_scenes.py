"""Scenes of a spectator's replica, on bad links."""

import numpy as np

from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.spatial.fixed import to_units
from tests.conformance.packets import FEC, LAST_PART, MORE_PARTS, STATE, header_of, without_blocks
from tests.conformance.recorder import Recorder
from tests.netcode.replication.reference_client import DELTA, KEYFRAME
from tests.rig import CUT, LOSSY, Rig, scenario_with

REORDERING = "delay 90ms 80ms loss 10% duplicate 10% corrupt 3%"
BURSTS = "delay 40ms 10ms loss gemodel 8% 35%"
_LAST_GENERATION = 2**29 - 1


def spawn_old(world, kind, xy, generations):
    """Spawn in rows that have been used so many times."""
    ids = world.spawn(kind, xy)
    world.despawn(ids)
    world.step(2)
    rows = ids % 2**ID_LOW_BITS
    world.simulation.entities.next_id[rows] = np.array(generations) << ID_LOW_BITS | rows
    return world.spawn(kind, xy)


def living_ids(world):
    return world.columns["id"][world.columns["id"] >= 0]


def horde(seed):
    """Monsters cross small cells, die and return, while the view moves and the link does harm."""
    random = np.random.default_rng(seed)
    churn, cells = {"deaths_per_second": 0.05}, {"sync_cell": 16}
    scenario = scenario_with(50, 80, 7, churn, replication=cells, seed=seed)
    rig = Rig(scenario, 5, LOSSY, seed, tick=2**33)
    rig.timeout_s = 60
    for peer in range(1, 5):  # Only a client in a later slot is served with a lag.
        rig.join(peer, spectate=(0, 0), radius=1)
    trace = Recorder("horde", seed, rig)
    generations = [1, 200, 2**20, _LAST_GENERATION - 99, _LAST_GENERATION - 50]
    spawn_old(trace.world, "minion", random.uniform(35, 55, (5, 2)), generations)
    trace.join((45, 45), radius=24)
    for link in (LOSSY, REORDERING, BURSTS):
        trace.rig.set_link(link)
        trace.run(1, link)
        centre = random.uniform(20, 70, 2).round(2).tolist()
        trace.do("look", centre=centre, radius=20)
        trace.world.despawn(random.choice(sorted(trace.rig.held_ids()), 3))
        trace.run(1.5, link)
        look = {"type": "look", "centre": [*map(to_units, centre)], "radius": to_units(20)}
        trace.settle(f"after {link}", sent_control=[look])
    for level in (1, 4):
        trace.rig.set_link(LOSSY)
        for _ in range(3):
            trace.rig.shed_to(level)
            trace.run(0.5, "the server leaves versions out")
    trace.rig.shed_to(0)
    trace.settle("after the overload")
    packets = "late packet", "repeated packet", "replayed datagram", "lag", "high generation"
    return trace.finish(*packets, "migration", "drop", "died", "despawned", "left_view")


def outages(seed):
    """A lost packet, a wrong checksum and blackouts each have their own remedy."""
    rig = Rig(scenario_with(30, 64, seed=seed), seed=seed)
    trace = Recorder("outages", seed, rig)
    trace.join((32, 32), radius=64, timeout_s=3)
    trace.settle("at first")
    _lose_a_removal(trace)
    _lose_the_end_of_a_migration(trace)
    _damage_a_checksum(trace)
    records = rig.replica_of()
    rig.set_link(CUT)
    trace.run(0.6)
    trace.check("0.6 s into a blackout", records, changes=[])
    trace.run(0.8)
    timeouts = [[record[0], "timeout"] for record in sorted(records)]
    trace.check("1.4 s into a blackout", set(), changes=timeouts)
    trace.settle("after the blackout")
    rig.set_link(CUT)
    trace.run(2.7)
    trace.check("before the connection's timeout", set(), status="connected")
    trace.run(0.6)
    trace.check("after it", set(), status="closed", close_reason="", may_return=True)
    return trace.finish("timeout", "resync")


def _blocks_in(trace, payload):
    return trace.down.reader.read(payload).blocks if payload[0] == STATE else []


def _lose_a_removal(trace):
    """Every copy is lost, so only a keyframe shows that the entity has gone."""
    victim, keys = int(living_ids(trace.world)[0]), set()

    def rewrite(payload):
        blocks = _blocks_in(trace, payload)
        found = {block.key for block in blocks if victim in dict(block.removals)}
        keys.update(found)
        return None if found else payload

    trace.down.rewrite = rewrite
    trace.world.despawn(victim)
    trace.run(2.5)
    state = trace.settle("after a removal that never arrived")
    assert [victim, "resync"] in state["changes"]
    trace.down.rewrite = lambda payload: payload


def _lose_the_end_of_a_migration(trace):
    """The client hears that an entity has left a cell, and then never of it again."""
    world = trace.world
    victim = int(living_ids(world)[0])
    world.teleport(victim, (16, 16))
    trace.settle("before a migration")

    def tells_of_victim(block):
        ids = [*(record["id"] for record in block.records), *dict(block.removals)]
        return victim in ids and victim not in block.destinations

    def rewrite(payload):
        blocks = _blocks_in(trace, payload)
        return without_blocks(payload, list(filter(tells_of_victim, blocks)))

    trace.down.rewrite = rewrite
    world.teleport(victim, (48, 48))
    trace.run(0.1)
    world.despawn(victim)
    trace.run(0.4)
    assert victim in [row[0] for row in trace.check("it waits for the record")["entities"]]
    trace.run(2)
    assert [victim, "resync"] in trace.settle("it has stopped waiting")["changes"]


def _damage_a_checksum(trace):
    keys = []

    def rewrite(payload):
        blocks = _blocks_in(trace, payload)
        for block in blocks:
            # A migration may have changed the cell since, and then its checksum is not compared.
            if block.kind == DELTA and not keys and not any(b.destinations for b in blocks):
                keys.append(block.key)
                at = block.end - 1
                return payload[:at] + bytes([payload[at] ^ 1]) + payload[at + 1 :]
        return payload

    trace.down.rewrite = rewrite
    trace.run_until(lambda: keys, 2)
    trace.checksum_failures = 1
    trace.run(0.2)
    trace.check("after a wrong checksum", sent_requests=keys)
    trace.settle("after its keyframe")


def crowd(seed):
    """A cell grows until it is sent in parts and splits."""
    random = np.random.default_rng(seed)
    trace = Recorder("crowd", seed, Rig(scenario_with(0, 64, 0), netem=REORDERING, seed=seed))
    ids = trace.world.spawn("minion", random.uniform(1, 31, (450, 2)))
    _hold_back_early_parts(trace)
    trace.join((16, 16), radius=12)
    trace.run(1, "keyframes in parts")
    trace.down.rewrite = lambda payload: payload
    trace.world.set(ids, health=random.integers(1, 4, len(ids)))
    trace.run(0.5, "deltas in parts")
    more = trace.world.spawn("minion", random.uniform(1, 15, (600, 2)))
    trace.run(1, "the cell splits")
    trace.settle("after the split")
    trace.rig.set_link(REORDERING)
    trace.world.despawn([*more, *ids[40:]])
    trace.run(4, "the cells merge")
    trace.settle("after the merge")
    return trace.finish("keyframe in parts", "delta in parts", "split cell", "migration")


def _hold_back_early_parts(trace):
    """A last part then arrives before the others."""
    last_parts_s = {}

    def rewrite(payload):
        if payload[0] != STATE or not trace.down.is_welcomed:
            return payload
        packet, is_early = trace.down.reader.read(payload), False
        for block in packet.blocks:
            name = block.key, packet.version
            if block.flags & LAST_PART:
                last_parts_s.setdefault(name, trace.now_s)
            elif block.flags & MORE_PARTS and block.kind == KEYFRAME:
                is_early |= last_parts_s.get(name, trace.now_s) == trace.now_s
        return None if is_early else payload

    trace.down.rewrite = rewrite


def pile(seed):
    """The budget cannot carry a cell, so the client gets partial keyframes of it."""
    random = np.random.default_rng(seed)
    rig = Rig(scenario_with(0, 64, 0), netem=LOSSY, seed=seed)
    trace = Recorder("pile", seed, rig)
    ids = trace.world.spawn("minion", random.uniform(14.1, 15.9, (3000, 2)))
    trace.join((15, 15), radius=8, budget=4000)

    def stir():
        trace.world.teleport(random.choice(ids, 100), random.uniform(14.1, 15.9, (100, 2)))

    trace.run(1.5, "partial keyframes", stir)
    state = trace.settle("in the pile", is_partial=True)
    assert rig.server.sender.subscriptions_of(rig.slot())["is_partial"].any()
    assert 0 < len(state["entities"]) < 100
    trace.world.despawn(ids[20:])
    trace.run(1.5, "the pile has gone")
    trace.settle("whole again")
    return trace.finish("resync")


def fec(seed):
    """Packets are lost while the server hears nothing, so only FEC can supply them."""
    random = np.random.default_rng(seed)
    rig = Rig(scenario_with(0, 64, 0), seed=seed)
    trace = Recorder("fec", seed, rig, needs=["fec"])
    ids = trace.world.spawn("minion", random.uniform(1, 63, (200, 2)))
    trace.join((32, 32), radius=64)
    trace.settle("on a clean link", sent_loss={"bounds": [0, 0], "is_bursty": False})
    for lost, every, is_bursty in (1, 4, False), (6, 12, True):
        rig.set_link("delay 100ms")  # so that a retransmission comes too late to count
        _lose_state_packets(trace, lost, every)
        trace.run(2.2, "steady loss", lambda: trace.world.damage(random.choice(ids), 1))
        loss = trace.last_ack().loss
        assert 128 * lost / every < loss < 300 * lost / every
        bounds = [loss - 12, loss + 12]
        trace.check("the loss estimate", sent_loss={"bounds": bounds, "is_bursty": is_bursty})
        trace.down.rewrite = lambda payload: payload
        trace.settle("after steady loss")
        _rebuild_two(trace, ids, random)
    return trace.finish()


def _lose_state_packets(trace, lost, every):
    seen = set()

    def rewrite(payload):
        if payload[0] != STATE or (number := header_of(payload).number) in seen:
            return payload
        seen.add(number)
        return None if number % every < lost else payload

    trace.down.rewrite = rewrite


def _rebuild_two(trace, ids, random):
    rig, lost, fec_packets = trace.rig, [], []

    def rewrite(payload):
        if payload[0] == FEC:
            fec_packets.append(payload)
        elif payload[0] == STATE and len(payload) > 300 and len(lost) < 2:
            lost.append(payload)
            return None
        return payload

    rig.set_link(CUT, down=False)
    trace.down.rewrite = rewrite
    trace.world.set(ids, health=random.integers(10**6, 10**9, len(ids)))
    trace.finish_period()
    assert len(fec_packets) >= len(lost) == 2
    trace.check("only FEC can have supplied two packets", rig.published_for())


SCENES = horde, outages, crowd, pile, fec

"""File fuzzers. A mutated file must either be refused with its reader's error, or load and run."""

import base64
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from hordegrid.netcode.common.scripts import GameError, ScriptError
from hordegrid.netcode.datagrams import append, new_batch
from hordegrid.netcode.link import Link, Netem, NetemError
from hordegrid.server import ArchiveError, ScenarioError, load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.net.core import ServerCore
from hordegrid.server.replay import writer
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.replay.verify import replay
from hordegrid.server.snapshot import archive, save
from hordegrid.spatial.maps import MapError, load_scen
from hordegrid.spatial.maps.load import read_map
from tests.fuzz.mutation import NUMBERS, mutated_bytes, mutated_text, mutated_tree
from tests.rig import SERVER, Rig
from tests.spatial.maps.samples import (
    int_grid,
    layer,
    ldtk,
    ldtk_level,
    octile,
    properties,
    tileset,
    tmj,
    tmx,
)

SCENARIO = Path(__file__).with_name("scenario.toml").read_text()
SECRETS = (
    f"module = {str(Path(__file__).with_name('game.py'))!r}\n"
    + SCENARIO.replace('attack = "cast"', 'attack = "leap"')
    + Path(__file__).with_name("secrets.toml").read_text()
)
_VERSIONS = {"snapshot": save.FORMAT_VERSION, "recording": writer.FORMAT_VERSION}
NETEMS = [
    "delay 50ms 10ms distribution normal loss 15% duplicate 1% reorder 5% corrupt 0.1%",
    "loss gemodel 3% 17% 90% 1% rate 1mbit limit 100 seed 7 delay 0.01s 2ms",
]
_SHAPES = """<objectgroup name="Solid" offsetx="1"><object x="1" y="2" width="9" height="9"/>
    <object x="5" y="5" width="20" height="9" rotation="30"><ellipse/></object>
    <object x="9" y="9"><polygon points="0,0 9,1 4,12"/></object>
    <object x="9" y="9"><polyline points="0,0 9,1"/></object>
    <object gid="1" x="0" y="20" width="10" height="10"/></objectgroup>"""
_PACKED = base64.b64encode(zlib.compress(np.arange(12, dtype="<u4").tobytes())).decode()
_CHUNK = {"x": -2, "y": 0, "width": 2, "height": 1, "data": [1, 0]}
MAPS = [
    octile("..@.", ".T..", "...."),
    tmx(tileset(_SHAPES, properties(cost=3, solid="true")) + layer("A", {(1, 1): 1}) + _SHAPES),
    tmx(
        '<group name="Collision"><layer name="A" width="4" height="3">'
        f'<data encoding="base64" compression="zlib">{_PACKED}</data></layer></group>'
    ),
    json.dumps(tmj([{"type": "tilelayer", "name": "Walls", "chunks": [_CHUNK]}], infinite=True)),
    json.dumps(ldtk(ldtk_level("A", int_grid("Solid", "1200 0001")), values=["wall", "door"])),
    "1,0,0,\n0,2,1\n",
]
SCEN = "version 1\n0\ta.map\t4\t3\t0\t0\t3\t2\t3.82\n1\ta.map\t4\t3\t1\t0\t0\t2\t2.41\n"


def outcomes(count, attempt, *refusals):
    counts = Counter()
    for _ in range(count):
        try:
            attempt()
            counts["read"] += 1
        except refusals as error:
            assert str(error).strip(), "a refusal names its cause"  # noqa: PT017
            counts["refused"] += 1
    return counts


def saved(random, folder, text):
    path, is_bytewise = folder / "input", random.random() < 0.2
    damaged = mutated_text(random, text).encode()
    path.write_bytes(mutated_bytes(random, text.encode()) if is_bytewise else damaged)
    return path


class _NoNetwork:
    def receive(self, batch): ...
    def send(self, batch): ...


def serve_briefly(world):
    """Run the rules and replication long enough for every monster to decide."""
    core = ServerCore(world, _NoNetwork(), bytes(32), [SERVER], 2)
    world.add_player()
    core.sender.add_client(1, 0, 0, 100_000, 1_000_000)
    for tick in range(14):
        core.schedule.run_tick(tick / 60, 0.0)
    world.grid.query_radius_batch([(0, 0)], 100)


def netems(random, folder):
    batch = new_batch(8)

    def attempt():
        netem = Netem.parse(mutated_text(random, random.choice(NETEMS)))
        assert Netem.parse(str(netem)) == netem
        link, batch.fill[0] = Link(netem, 1, seed=0), 0
        for size in (0, 1, 1200):
            append(batch, bytes(size), 0)
        link.push(batch, 0.0)
        link.pop(batch, 1.0)

    return outcomes(1000, attempt, NetemError)


def maps(random, folder):
    counts = outcomes(
        600, lambda: read_map(saved(random, folder, random.choice(MAPS)), None, None), MapError
    )
    return counts + outcomes(200, lambda: load_scen(saved(random, folder, SCEN)), MapError)


def scenarios(random, folder, text=SCENARIO, attempts=200):
    def attempt():
        scenario = load_scenario(saved(random, folder, text))
        monsters = sum(group.count for group in (scenario.monsters, *scenario.waves))
        if monsters < 10_000 and scenario.world.width * scenario.world.height < 1e6:
            serve_briefly(HostedWorld(scenario, max_players=2))

    return outcomes(attempts, attempt, ScenarioError, MapError, ScriptError, GameError)


def scenario_in(folder, text):
    (folder / "sound.toml").write_text(text)
    return load_scenario(folder / "sound.toml")


def _busy_rig(random, folder, text):
    return Rig(scenario_in(folder, text), clients=2, seed=random.getrandbits(30))


def _damaged_array(random, array):
    array = array.copy()
    if not len(array) or random.random() < 0.2:
        kind = random.choice([array.dtype, "i8", "u8", "f8", "?"])
        return np.resize(array, random.choice([0, 1, len(array), len(array) + 1])).astype(kind)
    value = random.choice([*NUMBERS, array[random.randrange(len(array))], len(array)])
    where = random.choice([random.randrange(len(array)), slice(None)])
    array[where] = np.array(int(value) % 2**64, np.uint64).astype(array.dtype)
    return array


def _write_frames(path, kind, frames):
    """The checksums are right, as in a file that a faulty or hostile program wrote."""
    content = b"".join(map(archive.frame, frames))
    path.write_bytes(archive.signature(kind, _VERSIONS[kind]) + content)


def _read_frames(path, kind):
    return list(archive.read_frames(path, kind, _VERSIONS[kind]))


def snapshot_files(random, folder, text=SCENARIO, attempts=100):
    rig, path = _busy_rig(random, folder, text), folder / "input"
    rig.join_bots()
    rig.run_until(lambda: len(rig.world.simulation.population.hits), 20)
    world, ids = rig.world, rig.world.columns["id"]
    world.damage(ids[:3], 1000)
    world.despawn(ids[3:5])
    world.spawn("rat", (9, 9), health=5)
    world.state = {"season": 3}
    sound = save.capture(world.simulation)

    def attempt():
        name = random.choice(list(sound.arrays))
        arrays = sound.arrays | {name: _damaged_array(random, sound.arrays[name])}
        is_in_array = random.random() < 0.7
        save.write(path, save.Snapshot("", sound.header, arrays) if is_in_array else sound)
        if not is_in_array:
            header, *pieces = _read_frames(path, "snapshot")
            key = random.choice(list(header))
            header[key] = mutated_tree(random, header[key])
            _write_frames(path, "snapshot", [header, *pieces])
        serve_briefly(HostedWorld(world.scenario, max_players=2, snapshot=path))

    return outcomes(attempts, attempt, ArchiveError)


def recordings(random, folder, text=SCENARIO, attempts=100):
    rig, path = _busy_rig(random, folder, text), folder / "input"
    path.unlink(missing_ok=True)
    recorder = Recorder(path, rig.world.simulation)
    rig.server.schedule.recorder = recorder
    rig.join_bots()
    rig.peers.send(1, {"buy": "medkit"})
    rig.world.spawn("rat", (9, 9))
    rig.world.simulation.roster.record("spawn", "rat", np.array([9.0, 9.0]).tobytes())
    rig.run(0.1)
    rig.peers.disconnect(0)
    rig.run(0.1)
    recorder.close()
    sound = _read_frames(path, "recording")
    structured = [at for at, frame in enumerate(sound) if not isinstance(frame, bytes)]

    def attempt():
        frames, at = list(sound), random.choice(structured)
        frames[at] = mutated_tree(random, frames[at])
        _write_frames(path, "recording", frames)
        replay(path)

    return outcomes(attempts, attempt, ArchiveError)


def worlds_with_maps(random, folder):
    more = (
        "[map]\nstreets = [32, 32]\ndoor_every = 0.1\n[travel]\nshare = 0.2\ngroup = 5\nbeyond = 9"
    )
    return all_files(random, folder, SCENARIO + more)


def all_files(random, folder, text):
    fuzzers = scenarios, snapshot_files, recordings
    return sum((fuzz(random, folder, text, 30) for fuzz in fuzzers), Counter())

"""Each service level is missed when a real server or client has the fault that it guards."""

import json

import pytest

from tests.processes import hordegrid

SCENARIO = """
module = "game.py"
world = { width = 100, height = 100 }
kinds.rat = { speed = 3, damage = 0 }
monsters = { count = 3000, deaths_per_second = "5%" }
bots = { count = 3, script = "bot.py" }
"""
GAME = "import time\nfrom hordegrid.server import Game\ngame = Game()\n"
BOT = "import time\nfrom hordegrid.client_sim import BotScript\nbots = BotScript()\n"

SLOW_SYSTEM = "@game.system\ndef slow(world):\n    time.sleep(0.02)\n"
RARE_BROADCASTS = "replication = { broadcast_rate = 5 }"
FROZEN_PUBLISHER = """
from hordegrid.server.net.core import ServerCore
publish = ServerCore.publish
@game.system
def freeze_once_joined(world):
    ServerCore.publish = (lambda core: None) if len(world.players) == 3 else publish
"""
SLOW_FRAMES = """
from hordegrid.client_sim.client.frame import FrameBuilder
FrameBuilder.build = lambda builder, tick: time.sleep(0.04)
"""


@pytest.mark.parametrize(
    ("level", "fault"),
    [
        ("tick latency p99.9", {"game": SLOW_SYSTEM}),
        ("update age p99", {"scenario": RARE_BROADCASTS, "flags": ["--netem=delay 50ms"]}),
        ("client frame p95", {"bot": SLOW_FRAMES}),
        ("ghosts and missing", {"game": FROZEN_PUBLISHER, "duration_s": 3}),
        ("the view is whole", {"flags": ["--byte-budget=4000"]}),
    ],
)
def test_a_fault_misses_its_level(tmp_path, level, fault):
    (tmp_path / "game.py").write_text(GAME + fault.get("game", ""))
    (tmp_path / "bot.py").write_text(BOT + fault.get("bot", ""))
    (tmp_path / "s.toml").write_text(SCENARIO + fault.get("scenario", ""))
    flags = f"--duration={fault.get('duration_s', 1.5)}", *fault.get("flags", ())
    result = hordegrid("run", tmp_path / "s.toml", *flags, "--json", tmp_path / "r.json")
    assert result.returncode == 0, result.stderr
    levels = json.loads((tmp_path / "r.json").read_text())["verdict"]["levels"]
    assert {each["name"]: each["outcome"] for each in levels}[level] == "missed", result.stdout

import numpy as np

from tests.rig import DELAYED, Rig
from tests.server.navigation.maps import small_city


def share_at_full_speed(knows_the_map):
    rig = Rig(small_city(20_000).model_copy(update={"travel": None}), clients=20, netem=DELAYED)
    rig.world.despawn(rig.world.columns["id"])
    if knows_the_map:
        rig._habits = rig._habits._replace(tile=2048, walls=rig.world.blocked.copy())
    rig.join_bots()
    speeds = []
    for _ in range(100):
        rig.run(0.2)
        columns = rig.world.columns
        speeds += np.hypot(columns["vx"], columns["vy"])[columns["kind"] == -1].tolist()
    return np.mean(np.array(speeds) * 60 / 1024 > 4.9)


def test_bots_that_know_the_map_turn_before_they_meet_a_wall():
    assert share_at_full_speed(False) < 0.9 < 0.95 < share_at_full_speed(True)

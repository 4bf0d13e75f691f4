import pytest

from hordegrid.bench import action
from hordegrid.bench.errors import BenchError


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(action.time, "sleep", lambda _: None)


def test_each_world_carries_its_load_and_is_compared_with_its_base(capsys):
    bench = action.compare_features(5000, 1)
    cases = {case.name: case for case in bench.cases}
    assert cases["two armies at war"].load > 4000
    assert cases["two armies at war"].hits_per_s > 1000
    for name in ("projectiles", "slowed", "stunned"):
        assert cases[name].load == pytest.approx(500, rel=0.1)
    added_ms = cases["projectiles"].cpu_ms_mean - cases["with teams"].cpu_ms_mean
    assert cases["projectiles"].added_ms == added_ms
    action.print_action_bench(bench)
    assert f"{added_ms:+.2f}" in capsys.readouterr().out


def test_a_world_without_its_load_is_refused(monkeypatch):
    monkeypatch.setattr(action, "_war", action._idle)
    with pytest.raises(BenchError, match="at war: the load was to be 800"):
        action.compare_features(1000, 1)

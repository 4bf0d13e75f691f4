from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from hordegrid.server.telemetry import metrics
from hordegrid.server.telemetry.tick_history import TickHistory
from hordegrid.spatial.jit.cache_files import CacheDisk
from tests.rig import Rig, scenario_with


def test_the_log_and_the_kernel_cache_show_as_side_jobs(monkeypatch, tmp_path):
    core, now, disk = Rig(scenario_with()).server, SimpleNamespace(s=0, dropped=0), CacheDisk()
    monkeypatch.setattr(metrics, "time", SimpleNamespace(perf_counter=lambda: now.s))
    monkeypatch.setattr(metrics, "dropped_lines", lambda: now.dropped)
    monkeypatch.setattr(metrics, "cache_disk", disk)
    collector = metrics.Metrics(core, TickHistory(core), side_jobs={})

    def failures_and_failing(job):
        families = text_string_to_metric_families(collector.to_text().decode())
        samples = [sample for family in families for sample in family.samples]
        return [sample.value for sample in samples if sample.labels.get("side_job") == job]

    assert failures_and_failing("log") == [0, 0]
    now.dropped = 3
    assert failures_and_failing("log") == [3, 1]
    now.s = metrics.LOG_FAILING_S + 1
    assert failures_and_failing("log") == [3, 0]
    monkeypatch.setattr(metrics, "is_log_failing", lambda: True)
    assert failures_and_failing("log") == [3, 1]

    disk.report_unreadable(tmp_path / "one", "it is damaged")
    assert failures_and_failing("kernel_cache") == [1, 0]
    disk.report_unwritable(tmp_path / "two", "the disk is full")
    assert failures_and_failing("kernel_cache") == [2, 1]

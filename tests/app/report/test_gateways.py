"""What a report says of gateways, and of a slowed clock."""

import pytest

from hordegrid.report.comparison import caveats
from hordegrid.report.model import write_json
from hordegrid.report.reader import ReportError, read_report
from hordegrid.report.verdict import judge
from tests.app.report.test_reports import FIXTURE, Page, edited, invoke
from tests.app.report.test_verdict import healthy, level


def summary(value, **ranks):
    return (
        {"count": 600} | dict.fromkeys(("mean", "p50", "p95", "p99", "p99_9", "max"), value) | ranks
    )


def gateway(**figures):
    return {
        "address": "10.0.0.1:40000",
        "clients": 1234,
        "cpu_ms": summary(7.25, p99=9.5),
        "work_ms": summary(6),
        "lag_ms": summary(16.5, p99=21.75),
        "resyncs": 0,
        "overload_share": 0,
        "peak_rss_mb": 345,
        "link_down_bytes_per_s": 4_500_000,
        "link_up_bytes_per_s": 67_800,
        "is_lost": False,
    } | figures


def warnings(**figures):
    return judge(healthy(**figures), [])["warnings"]


def shown(tmp_path, **changes):
    """Return the words in the terminal and on the page."""
    result = invoke("report", edited(tmp_path / "r.json", **changes))
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8").replace("</td>", " </td>"))
    return " ".join(result.stdout.split()), " ".join(page.text.split())


def test_each_gateway_has_a_row(tmp_path):
    lost = gateway(address="[::1]:40001", is_lost=True, cpu_ms=summary(None), peak_rss_mb=None)
    for text in shown(tmp_path, gateways=[gateway(), lost]):
        assert "clients on 1 gateway," in text
        assert "10.0.0.1:40000 1,234 7.25 9.50 16.50 21.75 345 4,500.0 67.8" in text
        assert "[::1]:40001 (lost) 1,234 - - 16.50" in text


def test_only_a_slowed_run_says_what_it_does_not_show(tmp_path):
    for text in shown(tmp_path, time_scale=0.05):
        assert "at 0.05 times real time" in text
        assert "does not show latency or contention" in text
    for text in shown(tmp_path):
        assert "real time" not in text
        assert "gateway" not in text.lower()


@pytest.mark.parametrize("gateways", [3, [{}], [gateway(cpu_ms=7)], [gateway(clients="many")]])
def test_damaged_gateways_are_refused(tmp_path, gateways):
    with pytest.raises(ReportError, match="damaged: gateways"):
        read_report(edited(tmp_path / "r.json", gateways=gateways))


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"is_lost": True}, "was lost"),
        ({"resyncs": 2}, "resynchronise 2 times"),
        ({"overload_share": 0.4}, "shed load for 40% of the run"),
        ({"cpu_ms": summary(15)}, "used 15.0 ms of CPU a tick, where a core has 16.7"),
    ],
)
def test_a_gateway_in_trouble_is_named(figures, words):
    (warning,) = warnings(gateways=[gateway(), gateway(address="b:1", **figures)])
    assert warning.startswith("gateway b:1 ")
    assert words in warning


@pytest.mark.parametrize("latency_ms", [5, 100])
def test_a_slowed_clock_leaves_tick_latency_unjudged_and_nothing_else(latency_ms):
    report = healthy(time_scale=0.1, tick__latency_ms=summary(latency_ms, count=3600))
    assert "the clock was slowed" in level(report, "tick")[1]
    verdict = judge(report, [])
    assert [each["outcome"] for each in verdict["levels"]] == ["unjudged", *["met"] * 4]
    assert verdict["warnings"] == []


@pytest.mark.parametrize(
    "figures",
    [
        {"tick__skipped": 1},
        {"tick__latency_ms": summary(200)},
        {"gateways": [gateway(lag_ms=summary(80))]},
        {"clients__generator_lateness_ms": summary(40)},
    ],
)
def test_a_host_that_is_too_slow_even_for_the_slowed_clock_gets_a_warning(figures):
    assert "lower --time-scale" in str(warnings(time_scale=0.1, **figures))
    assert "--time-scale" not in str(warnings(**figures))


def test_the_lag_of_a_lost_gateway_is_not_put_down_to_the_host():
    lost = gateway(is_lost=True, lag_ms=summary(8000))
    assert "--time-scale" not in str(warnings(time_scale=0.1, gateways=[lost]))


def test_a_world_that_keeps_up_only_because_the_clock_is_slowed_gets_a_warning():
    assert warnings(time_scale=0.1, tick__cpu_ms=summary(30)) == [
        "the world used 30.0 ms of CPU a tick, where a core has 16.7"
    ]


def test_runs_with_other_clocks_or_gateways_are_not_comparable(tmp_path):
    def caveats_after(time_scale, gateways):
        report = read_report(FIXTURE) | {"time_scale": time_scale, "gateways": gateways}
        report["settings"]["time_scale"] = time_scale
        write_json(report, tmp_path / "r.json")
        return str(caveats(read_report(FIXTURE), read_report(tmp_path / "r.json")))

    assert "not comparable" not in caveats_after(1.0, [])
    assert "time_scale is 1.0 in A and 0.5 in B" in caveats_after(0.5, [])
    assert "gateways is 0 in A and 1 in B" in caveats_after(1.0, [gateway()])

"""The report's page in real Chromium, on a phone and on a desktop."""

import pytest

from hordegrid.report import text
from hordegrid.report.html import render_page
from hordegrid.report.reader import read_report
from hordegrid.report.sampling import TOO_FEW
from tests.app.report.test_gateways import gateway
from tests.app.report.test_reports import FIXTURE
from tests.browsers import DESKTOP, PHONE, chromium, unreadable_text


@pytest.fixture(scope="module")
def pages():
    with chromium() as browser:
        yield {"phone": browser.new_page(**PHONE), "desktop": browser.new_page(**DESKTOP)}


def show(page, report):
    page.set_content(render_page(report))
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    return page


def report_of_large_figures():
    report = read_report(FIXTURE)
    report["verdict"]["thresholds"] = [
        {"threshold": "replication.records_per_s>=1000000", "measured": 1221800.5, "passed": True},
        {"threshold": "terrain.bytes<100000000000000", "measured": 98765432101234, "passed": True},
        {"threshold": "replication.wrong_share<1e-07", "measured": 3e-07, "passed": False},
    ]
    report["verdict"]["levels"][3]["measured"] = 3e-07
    report["replication"]["update_age_ms"] |= {"p99_9": 33_000, "max": 2e6, "count": 12 * 10**9}
    report["time_scale"] = 0.05
    report["gateways"] = [gateway(), gateway(address="[2001:db8::1234:5678]:40001", is_lost=True)]
    history = report["history"]
    history["down_bytes_per_s"] = [2e9 for _ in history["end_s"]]
    history["phases_ms"] |= {f"system:rule_{number}": history["end_s"] for number in range(20)}
    return report


@pytest.mark.parametrize("screen", ["phone", "desktop"])
def test_every_figure_can_be_read(pages, screen):
    report = report_of_large_figures()
    page = show(pages[screen], report)
    assert unreadable_text(page, smallest_pixels=12) == []
    assert (
        page.locator(".tile", has_text="records_per_s").locator(".big").inner_text() == "1,221,800"
    )
    (row,) = (row for row in text.distributions(report) if row[0] == "update age, ms")
    assert page.locator("tr", has_text="update age").locator("td:visible").all_inner_texts() == row


def test_a_phone_labels_each_figure_of_a_table(pages):
    cells = show(pages["phone"], report_of_large_figures()).locator("tr", has_text="update age")
    label = cells.locator("td", has_text="33,000").evaluate(
        "cell => getComputedStyle(cell, '::before').content"
    )
    assert label == '"p99.9"'


def test_each_outcome_looks_different(pages):
    report = read_report(FIXTURE)
    level = report["verdict"]["levels"][0] | {"name": "the view is whole", "note": "the reason"}
    outcomes = ("met", "missed", "excused", "unjudged")
    report["verdict"] |= {"levels": [level | {"outcome": o} for o in outcomes], "thresholds": []}
    tiles = show(pages["desktop"], report).locator(".tile")
    colours, lines = zip(
        *tiles.evaluate_all(
            "all => all.map(tile => getComputedStyle(tile))"
            ".map(style => [style.borderTopColor, style.borderTopStyle])"
        ),
        strict=True,
    )
    assert len(set(colours)) == 4
    assert lines == ("solid", "solid", "solid", "dashed")
    assert "the reason" in tiles.last.inner_text()
    for explanation in ("An excused level", "An unjudged level"):
        assert pages["desktop"].get_by_text(explanation).is_visible()


def test_what_was_not_judged_never_looks_green(pages):
    """This report is from before the fifth level, and its threshold passes on too few samples."""
    report = read_report(FIXTURE)
    for level in report["verdict"]["levels"]:
        level["outcome"] = "met"
    report["verdict"]["thresholds"] = [
        {"threshold": "tick.cpu_ms.p99<9", "measured": 1, "passed": True, "note": TOO_FEW}
    ]
    page = show(pages["desktop"], report)
    verdict, *met, view, threshold = page.locator(".verdict, .badge").evaluate_all(
        "all => all.map(each => getComputedStyle(each).color)"
    )
    assert (len(met), len(set(met))) == (4, 1)
    assert verdict == view == threshold != met[0]
    assert "4 met, 1 unjudged" in page.inner_text(".verdict")


def test_the_mean_of_tick_cpu_stands_beside_its_median(pages):
    report = read_report(FIXTURE)
    report["tick"]["cpu_ms"] |= {"mean": 8.6, "p50": 4.4}
    page = show(pages["phone"], report)
    cells = page.locator("tr", has_text="tick CPU").locator("td:visible").all_inner_texts()
    assert cells[1:3] == ["8.60", "4.40"]
    assert "CPU (mean 8.60)" in page.locator("figcaption").first.inner_text()


def test_a_run_without_clients_says_so_instead_of_drawing_empty_charts(pages):
    report = read_report(FIXTURE)
    page = show(pages["desktop"], report)
    assert (page.get_by_text("Bandwidth").count(), page.get_by_text("No client").count()) == (2, 0)
    report["clients"]["connected"] = 0
    for key in ("down_bytes_per_s", "up_bytes_per_s"):
        report["history"][key] = [0 for _ in report["history"]["end_s"]]
    show(page, report)
    assert page.locator("figure", has_text="Bandwidth").count() == 0
    assert page.get_by_text("No client was connected").is_visible()

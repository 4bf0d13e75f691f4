"""Which tests run, and in what order."""

from pathlib import Path

import pytest

CLIENTS = Path(__file__).parent / "clients"
# These run first, so that no worker is left alone with one at the end.
SLOWEST = (
    "test_fuzz.py",
    "test_simulation.py",
    "test_ray.py",
    "test_on_ray.py",
    "test_in_browser.py",
)


def pytest_addoption(parser):
    parser.addoption("--clients", action="store_true", help="also test the C# and web clients")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)
    if not config.getoption("--clients"):
        skip = pytest.mark.skip(reason="the C# and web clients are tested by `make test-clients`")
        for item in items:
            if item.path.is_relative_to(CLIENTS):
                item.add_marker(skip)

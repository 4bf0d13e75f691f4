"""The slowest files run first, so that no worker is left alone with one at the end."""

SLOWEST = (
    "test_fuzz.py",
    "test_simulation.py",
    "test_ray.py",
    "test_on_ray.py",
    "test_in_browser.py",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)

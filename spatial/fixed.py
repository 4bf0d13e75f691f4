"""Fixed-point lengths: whole units of 1/1024 m, so that every machine agrees on every cell."""

UNITS_PER_M = 1024


def to_units(metres: float) -> int:
    """Round a length in metres to the nearest unit."""
    return round(metres * UNITS_PER_M)


MAX_COORDINATE = 2**30 - 1
"""About 1,048 km. Within it, a squared distance between two points fits in an int64."""
MAX_RADIUS = 3_037_000_499
"""The longest length whose square fits in an int64. No two points lie further apart."""

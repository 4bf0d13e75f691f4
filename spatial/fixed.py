"""Fixed-point lengths: whole units of 1/1024 m, so that every machine agrees on every cell."""

UNITS_PER_M = 1024


def to_units(metres: float) -> int:
    """Round a length in metres to the nearest unit."""
    return round(metres * UNITS_PER_M)

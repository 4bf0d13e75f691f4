"""What a game passes to `World` and `Player`, checked and put in the form that kernels take."""

from collections.abc import Iterator, Set

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.codec import MAX_ID
from hordegrid.netcode.replication.wire.fields import MAX_FLOAT, Field
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.scenario.quantities import suggest
from hordegrid.spatial.jit import Column

MAX_OFFSET_M = 1e6
_MAX_DURATION_S = 1e6


def choice(what: str, name: str, names: list[str]) -> int:
    if name not in names:
        raise ValueError(f"there is no {what} {name!r}; {suggest(str(name), names)}")
    return names.index(name)


def ids(values: ArrayLike, what: str = "ids") -> Column:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "i":
        return values.astype(np.int64)  # the usual case, and far quicker
    array = np.atleast_1d(list(values) if isinstance(values, Iterator | Set) else values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"{what} must be integers in one dimension, not {array.dtype} {array.shape}"
        )
    return array.astype(np.int64)


def integers(
    what: str, values: ArrayLike, count: int, least: int = -(2**31), most: int = 2**31 - 1
) -> Column:
    """Return `count` integers from as many, or from one."""
    if type(values) is int and least <= values <= most:  # the usual case, and far quicker
        return np.full(count, values, np.int64)
    array = _one_or_each(what, values, count)
    if not _is_within(array, least, most) or (array.dtype.kind == "f" and (array % 1).any()):
        raise ValueError(f"{what} must be whole, from {least} to {most}")
    return np.full(count, array, np.int64)


def numbers(what: str, values: ArrayLike, count: int, least: float, most: float) -> Column:
    """Return `count` floats from as many, or from one."""
    if isinstance(values, int | float) and least <= values <= most:
        return np.full(count, values, np.float64)
    array = _one_or_each(what, values, count)
    if not _is_within(array, least, most):
        raise ValueError(f"{what} must be a number from {least:g} to {most:g}")
    return np.full(count, array, np.float64)


def _is_within(array: Column, least: float, most: float) -> bool:
    if array.dtype.kind not in "biuf":
        return False
    return not array.size or least <= array.min().item() <= array.max().item() <= most


def optional_ids(what: str, values: ArrayLike, count: int) -> Column:
    """Return `count` ids from as many, or from one. -1 is no entity."""
    return integers(what, values, count, NO_ENTITY, MAX_ID)


def field_values(field: Field, values: ArrayLike, count: int) -> Column:
    if field.holds == "float":
        return numbers(field.name, values, count, -MAX_FLOAT, MAX_FLOAT)
    return (optional_ids if field.holds == "id" else integers)(field.name, values, count)


def ticks(durations_s: ArrayLike, count: int, scenario: Scenario) -> Column:
    """Return `count` durations in ticks. One that is not 0 lasts at least a tick."""
    if isinstance(durations_s, int | float) and 0 < durations_s <= _MAX_DURATION_S:
        return np.full(count, max(scenario.ticks(durations_s), 1), np.int64)
    exact = numbers("duration_s", durations_s, count, 0, _MAX_DURATION_S) * scenario.world.tick_rate
    return np.asarray(np.maximum(np.rint(exact), exact > 0).astype(np.int64))


def directions(what: str, values: ArrayLike, count: int) -> Column:
    """Return (count, 2) unit vectors from as many pairs, or from one. (0, 0) stands for +x."""
    vectors = offsets(values, count, what)
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    return np.where(lengths > 0, vectors / np.maximum(lengths, 1e-300), (1.0, 0.0))


def _one_or_each(what: str, values: ArrayLike, count: int) -> Column:
    array = np.asarray(values)
    if array.shape not in ((), (1,), (count,)):
        raise ValueError(f"{what} must be one number or {count}, not of shape {array.shape}")
    return array


def _floats(what: str, values: ArrayLike) -> Column:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be pairs of numbers, not {values!r:.60}") from None


def pairs(what: str, values: ArrayLike, count: int) -> Column:
    """Return (count, 2) floats of any value from as many pairs, or from one."""
    array, each = _floats(what, values), np.empty((count, 2))
    if array.shape not in ((2,), (1, 2), (count, 2)) and (array.size or count):
        raise ValueError(f"{what} must be one (x, y) or {count}, not of shape {array.shape}")
    each[:] = array.reshape(-1, 2)
    return each


def offsets(values: ArrayLike, count: int, what: str = "xy") -> Column:
    """Return (count, 2) finite lengths from as many pairs, or from one."""
    array = _floats(what, values) if count or np.size(values) else np.zeros((0, 2))
    if array.shape not in ((2,), (1, 2), (count, 2)) or not (abs(array) <= MAX_OFFSET_M).all():
        raise ValueError(
            f"{what}: expected one finite (x, y) or {count} of them, not {array!r:.80}"
        )
    return np.full((count, 2), array)


def points(values: ArrayLike, scenario: Scenario) -> Column:
    """Return (n, 2) points of the world from as many, or (1, 2) from a single pair."""
    array = np.array(_floats("xy", values), ndmin=2) if np.size(values) else np.zeros((0, 2))
    if array.shape[1:] != (2,):
        raise ValueError(f"points must be (x, y) or of shape (n, 2), not {array.shape}")
    size = scenario.world.width, scenario.world.height
    if _is_within(array, 0, min(size)):  # the usual case, and far quicker
        return array
    if (outside := ~((array >= 0) & (array <= size)).all(axis=1)).any():
        x, y = array[outside][0]
        raise ValueError(f"({x:g}, {y:g}) is outside the world of {size[0]:g} x {size[1]:g} m")
    return array

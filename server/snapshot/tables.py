"""Tables of records as a snapshot stores them: one flat array for each of their fields."""

from typing import Any

import numpy as np

from hordegrid.spatial.jit import Column, Records, records
from hordegrid.spatial.jit.arrays import copy_of


def flatten(name: str, items: Records) -> dict[str, Column]:
    copy = copy_of(items)
    return {f"{name}.{field}": copy[field].reshape(-1) for field in items.dtype.names or ()}


def unflatten(arrays: dict[str, Column], name: str, layout: np.dtype[Any]) -> Records:
    """A field that was added after the snapshot was made is 0."""
    first, *_ = fields = layout.names or ()
    items = records(len(arrays[f"{name}.{first}"]), layout)
    for field in fields:
        if (column := arrays.get(f"{name}.{field}")) is not None:
            items[field] = column.reshape(items[field].shape)
    return items


def require(holds: object, what: str) -> None:
    """Kernels trust these, so a file that lies about them must go no further."""
    if not holds:
        raise ValueError(f"its {what} do not add up")

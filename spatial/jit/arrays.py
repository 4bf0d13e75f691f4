"""Copying structured arrays. numpy does that field by field, so these go through their bytes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hordegrid.spatial.jit import Column, Records


def copy_of(items: Records) -> Records:
    return np.frombuffer(bytearray(items.tobytes()), items.dtype)


def joined(parts: Iterable[Records], layout: np.dtype[Any]) -> Records:
    content = [np.zeros(0, np.uint8), *(part.view(np.uint8) for part in parts)]
    return np.concatenate(content).view(layout)


def copy_into(target: Column, source: Column) -> None:
    """Copy an array to the start of a longer one."""
    source = source.view(np.uint8)
    target.view(np.uint8)[..., : source.shape[-1]] = source

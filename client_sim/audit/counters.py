"""Reading the bots' counters, which start again from zero when a bot moves to another gateway."""

import numpy as np

from hordegrid.spatial.jit import Column


def increase(before: Column, after: Column) -> Column:
    """Return each counter's growth. One that fell has been reset, so all of its count is new."""
    return np.where(after < before, after, after - before)

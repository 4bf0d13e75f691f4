"""Scores what a client holds against samples of the true world, as docs/measuring.md defines it."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.send.interest import HYSTERESIS
from hordegrid.spatial.fixed import UNITS_PER_M

MAX_WRONG_SHARE = 0.003 / 100
MIN_VIEW_SHARE = 0.99
MAX_MEDIAN_ERROR_M = 0.5
"""Twice the scenario's tolerance. Only a client that extrapolates wrongly comes near it."""
MAX_MEDIAN_CLOCK_ERROR_S = 0.25
_TOP_SPEED_M_PER_S = 5
"""That of battlefield's players, and of a monster that one pushes."""


class WorldSample(NamedTuple):
    tick: int
    ids: np.ndarray
    xy: np.ndarray
    centre: np.ndarray
    radius: float
    granted_radius: float
    rtt_ms: float


@dataclass
class Findings:
    wanted_observations: int
    observations: int = 0
    ghosts: int = 0
    missing: int = 0
    checksum_failures: int = 0
    close_reason: str | None = None
    # One for each scored sample
    view_shares: list = field(default_factory=list)
    position_errors_m: list = field(default_factory=list)
    clock_errors_s: list = field(default_factory=list)
    rtts_ms: list = field(default_factory=list)

    @property
    def wrong_share(self):
        return (self.ghosts + self.missing) / max(self.observations, 1)

    @property
    def view_share(self):
        return np.mean(self.view_shares or math.nan)

    @property
    def problems(self):
        error_m, clock_s = _median(self.position_errors_m), _median(self.clock_errors_s)
        problems = {
            f"the connection ended: {self.close_reason}": self.close_reason,
            f"there were only {self.observations:,} observations": (
                self.observations < self.wanted_observations
            ),
            f"{self.ghosts:,} ghosts and {self.missing:,} missing are {self.wrong_share:.4%}": (
                self.wrong_share > MAX_WRONG_SHARE
            ),
            f"there were {self.checksum_failures} checksum failures": self.checksum_failures,
            f"only {self.view_share:.1%} of the view was granted": self.view_share < MIN_VIEW_SHARE,
            f"the median position error is {error_m:.2f} m": error_m > MAX_MEDIAN_ERROR_M,
            f"its clock is out by {clock_s:.2f} s": clock_s > MAX_MEDIAN_CLOCK_ERROR_S,
        }
        return [problem for problem, is_there in problems.items() if is_there]

    def __str__(self):
        return (
            f"{self.observations:,} observations in {len(self.view_shares):,} samples:"
            f" {self.ghosts:,} ghosts and {self.missing:,} missing ({self.wrong_share:.4%}),"
            f" {self.checksum_failures} checksum failures,"
            f" {self.view_share:.1%} of the view granted."
            f" Medians: position error {_median(self.position_errors_m):.2f} m,"
            f" round trip {_median(self.rtts_ms):.0f} ms"
        )


class Scorer:
    """A client's sample lies between two of the world's, and is scored when the second comes."""

    def __init__(self, findings, tick_rate, sync_cell_m):
        self.reach_m = HYSTERESIS / UNITS_PER_M + math.sqrt(2) * sync_cell_m + _TOP_SPEED_M_PER_S
        """How far beyond its view a client's cells can reach."""
        self._findings, self._tick_rate, self._cell_m = findings, tick_rate, sync_cell_m
        self._history, self._held = deque(), None

    def add(self, truth, held):
        """`held` is the client's answer to `sample`, which was asked for after `truth` was read."""
        history = self._history
        history.append(truth)
        if self._held:
            second_ago = history[-2].tick - self._tick_rate
            while history[1].tick <= second_ago:
                history.popleft()
            if history[0].tick <= second_ago:
                self._score_entities(np.array(self._held["id"], np.int64))
                self._score_positions(self._held, history[-2], truth)
        self._held = held
        self._findings.checksum_failures = held["checksum_failures"]

    def _score_entities(self, held_ids):
        findings, now = self._findings, self._history[-2]
        gap_s = np.diff([sample.tick for sample in self._history]).max() / self._tick_rate
        in_cells = np.concatenate([self._in_cells(sample, gap_s) for sample in self._history])
        in_view = _in_view(now)
        observed = len(in_view)
        for sample in self._history:
            in_view = np.intersect1d(in_view, _in_view(sample))
        ghosts = len(np.setdiff1d(held_ids, in_cells))
        findings.observations += observed + ghosts
        findings.ghosts += ghosts
        findings.missing += len(np.setdiff1d(in_view, held_ids))
        findings.view_shares.append(now.granted_radius / now.radius)
        findings.rtts_ms.append(now.rtt_ms)

    def _in_cells(self, sample, gap_s):
        """Return those that may have been in the client's cells within half a gap of the sample.

        It knows only root cells, so of a split one it allows the quarters out of view too.
        """
        unseen_m, cell_m = _TOP_SPEED_M_PER_S * gap_s / 2, self._cell_m
        low, high = ((sample.xy + way * unseen_m) // cell_m * cell_m for way in (-1, 1))
        nearest = np.clip(sample.centre, low, high + cell_m)
        reach_m = sample.granted_radius + HYSTERESIS / UNITS_PER_M + unseen_m
        return sample.ids[np.hypot(*(nearest - sample.centre).T) <= reach_m]

    def _score_positions(self, held, before, after):
        early, late = before.tick - held["tick"], held["tick"] - after.tick
        self._findings.clock_errors_s.append(max(early, late, 0) / self._tick_rate)
        ids, rows, later_rows = np.intersect1d(before.ids, after.ids, return_indices=True)
        _, matched, held_rows = np.intersect1d(ids, held["id"], return_indices=True)
        if len(matched):
            share = (held["tick"] - before.tick) / max(after.tick - before.tick, 1)
            true_xy = before.xy[rows] + (after.xy[later_rows] - before.xy[rows]) * share
            errors = np.column_stack([held["x"], held["y"]])[held_rows] - true_xy[matched]
            self._findings.position_errors_m.append(np.median(np.hypot(*errors.T)))


def _in_view(sample):
    return sample.ids[np.hypot(*(sample.xy - sample.centre).T) <= sample.granted_radius]


def _median(values):
    return np.median(values or math.nan)

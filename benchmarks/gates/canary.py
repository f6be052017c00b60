"""The part that the threshold peers share: traffic, lag and a limit on the candidate alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.gates.traffic import BOUNDS_MS, UNSETTLED, Results, Traffic


class Limit(NamedTuple):
    """The highest share of 5xx and, if latency is gated, the highest value of a percentile."""

    share: float
    ms: float | None = None
    percentile: int = 99


class Canary:
    """All runs under all limits at once: arrays are by limit, then by run."""

    def __init__(self, traffic: Traffic, limits: Sequence[Limit]) -> None:
        self.results = Results.blank(len(limits), traffic.runs)
        self.shape = self.results.promoted.shape
        self.now = 0
        self.running = np.ones(self.shape, bool)
        self._traffic = traffic
        self._percent = self._age = np.zeros(self.shape, int)
        self._totals = [np.zeros((2, *self.shape), int)]
        self._edges = [
            int(abs(BOUNDS_MS - one.ms).argmin()) if one.ms else len(BOUNDS_MS) for one in limits
        ]
        self._reads_latency = traffic.scenario.latency and any(one.ms for one in limits)
        shares = [
            1 - one.percentile / 100 if traffic.scenario.latency else one.share for one in limits
        ]
        self._tolerated = np.array(shares)[:, None]

    def serve(self, percent: int | np.ndarray) -> None:
        """Let one minute pass."""
        self._age = np.where(self._percent == percent, np.minimum(self._age + 1, 2), 0)
        self._percent = percent + np.zeros(self.shape, int)
        states = self._percent * 3 + self._age * (self._traffic.scenario.noise == "cold")
        seen = np.zeros((2, *self.shape), int)
        for state in np.unique(states[self.running]).tolist():
            side, _ = self._traffic.minute(self.now, *divmod(state, 3))
            here = self.running & (states == state)
            bad = side.slower[:, self._edges].T if self._reads_latency else side.errors
            seen[0] += here * bad
            seen[1] += here * side.requests
            self.results.failed_requests[:] += here * side.errors
        self._totals.append(self._totals[-1] + seen)
        self.results.minutes[:] += self.running
        self.now += 1

    def read(self, window: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether the latest settled minutes are over the limit, and their requests."""
        end = max(self.now - UNSETTLED, 0)
        bad, requests = self._totals[end] - self._totals[max(end - window, 0)]
        return bad > self._tolerated * requests, requests

    def roll_back(self, where: np.ndarray) -> None:
        self.results.rolled_back[:] |= self.running & where
        self.running &= ~where

    def promote(self, where: np.ndarray) -> None:
        self.results.promoted[:] |= self.running & where
        self.running &= ~where

    def promote_the_rest(self) -> Results:
        self.promote(self.running.copy())
        return self.results

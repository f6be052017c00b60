import math
import random
from statistics import NormalDist

import pytest

from rampway.gates import Counts, Minute, histogram

BOUNDS = [10 * 1.1**index for index in range(90)]


class Service:
    """Seeded minutes of a service whose latency is log-normal around 80 ms."""

    def __init__(self, rate=50, errors=0.001, seed=0):
        self.requests, self.errors = round(rate * 60), errors
        self.random = random.Random(seed)
        self.minutes = []

    def run(self, length, percent, candidate=None, both=None):
        for _ in range(length):
            mine = self._some(self.requests, percent / 100)
            self.minutes.append(
                Minute(
                    60 * len(self.minutes),
                    percent,
                    self._counts(mine, **{**(both or {}), **(candidate or {})}),
                    self._counts(self.requests - mine, **(both or {})),
                )
            )
        return self.minutes

    def _counts(self, requests, errors=None, rejections=0, slowdown=1, tail=0):
        failed = self._some(requests, self.errors if errors is None else errors)
        usual, slow = (NormalDist(math.log(80 * slowdown * k), 0.4) for k in (1, 20))
        offset = self.random.random()
        below = [
            int(requests * ((1 - tail) * usual.cdf(x) + tail * slow.cdf(x)) + offset)
            for x in map(math.log, BOUNDS)
        ]
        buckets = [b - a for a, b in zip([0, *below], [*below, requests], strict=True)]
        rejected = self._some(requests - failed, rejections)
        return Counts(requests, failed, rejected, histogram(BOUNDS, buckets))

    def _some(self, trials, chance):
        return sum(self.random.random() < chance for _ in range(trials)) if chance else 0


@pytest.fixture
def service():
    return Service

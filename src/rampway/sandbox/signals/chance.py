"""Random counts and latencies, at a cost that does not grow with traffic."""

import math
from functools import cache
from itertools import pairwise
from random import Random
from statistics import NormalDist

MEDIAN_MS, SIGMA = 50.0, 0.5  # a healthy backend's latency is log-normal
SCALE_MS, GROWTH, FINITE_BUCKETS = 10, 1.1, 135
EDGES = [SCALE_MS * GROWTH**i for i in range(FINITE_BUCKETS + 1)]  # where each bucket ends
_EXACT_BELOW = 30  # above this mean, a normal draw stands in


def poisson(random: Random, mean: float) -> int:
    if mean >= _EXACT_BELOW:
        return max(0, round(random.gauss(mean, math.sqrt(mean))))
    count, left, term = 0, random.random(), math.exp(-mean)
    while left > term > 0:
        left -= term
        count += 1
        term *= mean / count
    return count


def binomial(random: Random, trials: int, chance: float) -> int:
    if chance > 0.5:
        return trials - binomial(random, trials, max(0.0, 1 - chance))
    mean = trials * chance
    if mean >= _EXACT_BELOW:
        return min(trials, max(0, round(random.gauss(mean, math.sqrt(mean * (1 - chance))))))
    count, left, term = 0, random.random(), (1 - chance) ** trials
    while left > term > 0:
        left -= term
        term *= (trials - count) / (count + 1) * chance / (1 - chance)
        count += 1
    return count


@cache
def _hazards(slowness: float) -> list[float]:
    """For each bucket, the chance that a request ends in it if it has not ended before."""
    law = NormalDist(math.log(MEDIAN_MS * max(slowness, 1e-6)), SIGMA)
    later = [1.0, *(1 - law.cdf(math.log(edge)) for edge in EDGES), 0.0]
    return [1 - after / before if before else 1.0 for before, after in pairwise(later)]


def latency_buckets(random: Random, requests: int, slowness: float) -> list[int]:
    """Without the trailing zeros, as Monitoring sends them."""
    counts = []
    for hazard in _hazards(slowness):
        if not requests:
            break
        counts.append(binomial(random, requests, hazard))
        requests -= counts[-1]
    return counts

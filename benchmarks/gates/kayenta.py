"""Kayenta's Mann-Whitney judge, on one metric with direction `increase`."""

from collections.abc import Sequence

import numpy as np

from benchmarks.gates.traffic import BOUNDS_MS, UNSETTLED, Results, Side, Traffic

_Z_98 = 2.326
_BUCKET_MS = np.append(BOUNDS_MS, BOUNDS_MS[-1] * 1.1) / 1.05


def kayenta(
    traffic: Traffic, length: int, allowed_increases: Sequence[float], *, no_data_fails: bool
) -> Results:
    """One analysis of `length` points at each stage's share."""
    results = Results.blank(len(allowed_increases), traffic.runs)
    points = []
    for percent, _ in traffic.grid.stages:
        running = ~results.rolled_back
        for age in range(length + (0 if points else UNSETTLED)):
            candidate, stable = traffic.minute(len(points), percent, age)
            points.append((_point(candidate), _point(stable)))
            results.minutes[:] += running
            results.failed_requests[:] += running * candidate.errors
        window = np.array(points[-length - UNSETTLED : -UNSETTLED])
        for run in running.any(axis=0).nonzero()[0]:
            mine, theirs = (series[~np.isnan(series)] for series in window[:, :, run].T)
            if not mine.size or not theirs.size:
                results.rolled_back[:, run] |= no_data_fails
            elif is_high(mine, theirs):
                ratio = mine.mean() / theirs.mean() if theirs.mean() else np.inf
                results.rolled_back[:, run] |= ratio >= np.array(allowed_increases)
    results.promoted[:] = ~results.rolled_back
    return results


def is_high(canary: np.ndarray, baseline: np.ndarray) -> bool:
    """Whether the 98% interval of the Hodges-Lehmann shift lies above a quarter of the shift."""
    shifts = np.subtract.outer(canary, baseline).ravel()
    if 2 * np.count_nonzero(shifts > 0) <= shifts.size:
        return False
    shifts.sort()
    size = canary.size + baseline.size
    ties = np.concatenate([np.unique(s, return_counts=True)[1] for s in (canary, baseline)])
    variance = shifts.size / 12 * (size + 1 - (ties**3 - ties).sum() / (size * (size - 1)))
    lower = shifts[max(int(shifts.size / 2 - _Z_98 * np.sqrt(variance) - 0.5), 0)]
    return bool(lower > 0.25 * abs(shifts[shifts.size // 2]))


def _point(side: Side) -> np.ndarray:
    """The minute's share of errors or mean latency; NaN without a request."""
    total = side.errors if side.buckets is None else side.buckets @ _BUCKET_MS
    return total / np.where(side.requests, side.requests, np.nan)

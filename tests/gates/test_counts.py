import pytest
from pydantic import TypeAdapter

from rampway.gates import (
    Counts,
    GateSettings,
    Histogram,
    Minute,
    assess,
    bounded,
    histogram,
    without_probes,
)
from rampway.gates.counts import MAX_ENTRIES


def test_cloud_runs_buckets_are_kept_one_for_one():
    bounds = [10 * 1.1**index for index in range(135)]
    assert histogram(bounds, [4, 0, 2, 1]) == Histogram(0, (4, 0, 2, 1))
    assert histogram(bounds, [0] * 25 + [7]) == Histogram(25, (7,))


def test_other_buckets_land_in_their_middle():
    latency = histogram([0, 1, 100, 400], [1, 2, 0, 90, 7])
    assert latency.total == 100
    assert latency.percentile(1) <= 10
    assert latency.percentile(50) == pytest.approx(200, rel=0.1)
    assert latency.slower_than(300) == 7
    assert histogram([], []).percentile(50) is None


def test_probes_are_not_users():
    counts = Counts(10, 2, 3, Histogram(5, (6, 4)))
    assert without_probes(counts, [200, 200, 503, 401, 404]) == Counts(
        5, 1, 1, Histogram(5, (3, 2))
    )
    assert without_probes(Counts(2, 0, 0, Histogram(5, (2,))), [200] * 3) == Counts()


def test_a_probe_that_monitoring_missed_hides_no_error():
    assert without_probes(Counts(2, 2), [200, 200]) == Counts(2, 2)


def test_minutes_survive_json(service):
    minutes, codec = service().run(2, 5), TypeAdapter(list[Minute])
    assert codec.validate_json(codec.dump_json(minutes)) == minutes


def test_a_long_stage_stays_bounded_and_keeps_its_evidence():
    kept = []
    for at in range(900):
        kept = bounded([*kept, Minute(60 * at, 5 if at < 100 else 50, Counts(1), Counts(1))])
    assert len(kept) == MAX_ENTRIES
    assert sum(m.candidate.requests for m in kept if m.percent == 50) == 800
    assert [m.span for m in kept[-30:]] == [1] * 30
    assert assess(kept, GateSettings())[0].outcome == "pass"

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rampway.gates import (
    Counts,
    GateSettings,
    Histogram,
    Minute,
    Outcome,
    Verdict,
    assess,
    harm,
    stage_ready,
)
from rampway.gates.pairs import pair_up

DEFAULTS = GateSettings()


def failed(minutes, gates=DEFAULTS):
    return [verdict.gate for verdict in assess(minutes, gates) if verdict.rejects]


def ready(minutes, *, last, gates=DEFAULTS):
    return stage_ready(minutes, assess(minutes, gates), percent=minutes[-1].percent, last=last)


def outcomes(minutes, **gates):
    return {v.gate: v.outcome for v in assess(minutes, GateSettings.model_validate(gates))}


@pytest.mark.parametrize("errors", [0, 0.001, 0.02])
def test_a_healthy_release_needs_no_extension(service, errors):
    api = service(errors=errors)
    assert ready(api.run(7, 5), last=False)
    api.run(3, 5)
    assert ready(api.run(7, 20), last=False)
    api.run(3, 20)
    assert ready(api.run(7, 50), last=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("fault", "gate"),
    [
        ({"errors": 0.1}, "errors"),
        ({"slowdown": 3}, "latency"),
        ({"tail": 0.2}, "latency"),
        ({"rejections": 0.3}, "rejections"),
    ],
)
def test_a_bad_release_fails_within_the_first_stage(service, fault, gate, seed):
    assert failed(service(seed=seed).run(7, 5, fault)) == [gate]


@pytest.mark.parametrize("fault", [{"errors": 0.1}, {"slowdown": 3}, {"tail": 0.2}])
def test_a_one_minute_stage_holds_a_candidate_that_looks_bad(service, fault):
    assert ready(service().run(1, 5), last=False)
    assert not ready(service().run(1, 5, fault), last=False)


@pytest.mark.parametrize("kind", ["errors", "rejections"])
def test_a_dead_release_fails_at_the_first_look(service, kind):
    assert failed(service(rate=5, errors=0.02).run(1, 5, {kind: 1})) == [kind]


@pytest.mark.parametrize("trouble", [{"errors": 0.2}, {"errors": 1}, {"slowdown": 10}])
def test_trouble_that_both_revisions_share_cancels(service, trouble):
    api = service()
    api.run(4, 5)
    api.run(6, 5, both=trouble)
    assert ready(api.run(10, 50), last=True)


@pytest.mark.parametrize("lengths", [(4, 15, 30), (90, 0, 0), (0, 19, 11), (60, 60, 20)])
def test_a_change_in_the_noise_is_not_harm(lengths):
    before, outage, after = lengths
    failures = [0] * before + [300] * outage + [0] * after + [300] * 30
    minutes = [
        Minute(60 * at, 50, Counts(6000, bad), Counts(6000, bad)) for at, bad in enumerate(failures)
    ]
    assert not failed(minutes)


@pytest.mark.parametrize(("errors", "passes"), [(0.02, True), (0.028, False)])
def test_an_outage_does_not_widen_the_margin(service, errors, passes):
    api = service(errors=0.02)
    api.run(14, 50, {"errors": errors})
    verdict = assess(api.run(6, 50, both={"errors": 0.5}), DEFAULTS)[0]
    assert (verdict.outcome is Outcome.PASS) is passes
    assert "leaving out 6 minutes" in verdict.sentence


def test_bad_minutes_that_each_revision_has_alone_cancel():
    sides = [(0, 0)] * 8 + [(0, 300), (300, 0)]
    minutes = [
        Minute(60 * at, 50, Counts(6000, mine), Counts(6000, theirs))
        for at, (mine, theirs) in enumerate(sides * 9 + sides[:8])
    ]
    assert outcomes(minutes)["errors"] is Outcome.PASS


def test_a_broken_stable_revision_lets_a_fix_through_but_not_its_like(service):
    assert ready(service(errors=1).run(5, 50, {"errors": 0}), last=True)
    alike = service(errors=1).run(5, 50)
    assert (ready(alike, last=False), failed(alike)) == (False, [])


@pytest.mark.parametrize("fault", [{"errors": 0.02}, {"slowdown": 2}])
def test_a_fault_in_the_latest_minutes_holds_the_promotion(service, fault):
    api = service()
    api.run(30, 50)
    assert not ready(api.run(2, 50, fault), last=True)
    assert ready(api.run(3, 50), last=True)


def test_slowness_must_last_longer_where_the_stable_revision_swings_too(service):
    api = service()
    for slowdown in (1, 2, 0.5, 1.5):
        api.run(3, 50, both={"slowdown": slowdown})
    assert not failed(api.run(9, 50, {"slowdown": 3}))
    assert not ready(api.minutes, last=False)
    assert failed(api.run(9, 50, {"slowdown": 3})) == ["latency"]


def test_cold_starts_at_every_move_are_no_verdict(service):
    api = service()
    for percent in (5, 20, 50):
        api.run(1, percent, {"tail": 0.3})
        api.run(1, percent, {"tail": 0.1})
        api.run(8, percent)
    assert ready(api.minutes, last=True)


def test_a_slow_spell_of_four_minutes_is_no_verdict(service):
    api = service()
    api.run(10, 50)
    assert not failed(api.run(4, 50, {"slowdown": 5}))


def test_one_odd_minute_is_no_verdict(service):
    api = service()
    api.run(10, 50)
    assert not failed(api.run(1, 50, {"errors": 0.08}))


@pytest.mark.parametrize(
    ("fault", "gate"), [({"errors": 0.06}, "errors"), ({"tail": 0.06}, "latency")]
)
def test_hours_of_health_do_not_hide_a_late_fault(service, fault, gate):
    api = service(rate=10)
    api.run(120, 50)
    assert failed(api.run(15, 50, fault)) == [gate]


def test_a_late_failure_cites_only_its_own_minutes(service):
    api = service()
    api.run(30, 50)
    sentence = assess(api.run(12, 50, {"errors": 0.06}), DEFAULTS)[0].sentence
    assert int(sentence.split()[1]) <= 12


@pytest.mark.parametrize("wander", [0.3, 0.8, 2.2])
def test_a_candidate_at_the_tolerated_level_stays_within_the_budget(wander):
    draw = random.Random(1)
    pairs = pair_up([Minute(60 * at, 50, Counts(1), Counts(1)) for at in range(40)])
    pool = [harm.measured_evidence(draw.gauss(0, wander), 0) for _ in range(500)]
    alarms = [harm.first_shift(pairs, draw.choices(pool, k=40), 0.1) for _ in range(200)]
    assert sum(map(bool, alarms)) <= 20


def test_a_late_looker_gets_the_same_failure(service):
    api = service()
    on_time = assess(api.run(7, 5, {"errors": 0.1}), DEFAULTS)[0]
    assert on_time.outcome is Outcome.FAIL
    assert assess(api.run(20, 5), DEFAULTS)[0] == on_time


def test_a_verdict_gives_counts_and_an_interval():
    minutes = [Minute(0, 5, Counts(150, 120), Counts(2850, 0))]
    assert assess(minutes, DEFAULTS)[0].sentence == (
        "In 1 minute the candidate answered 5xx to 120 of 150 requests (80.00%) against 0 of "
        "2,850 requests (0.00%) on the stable revision, a difference of +80.00 points "
        "(95% interval +73.55 to +86.45): it is worse."
    )


def test_promotion_without_an_error_takes_600_requests():
    def after(requests):
        return outcomes([Minute(0, 50, Counts(requests), Counts(requests))])["errors"]

    assert (after(590), after(600)) == (Outcome.NOT_ENOUGH_EVIDENCE, Outcome.PASS)


@pytest.mark.parametrize("last", [False, True])
def test_missing_data_never_advances_a_stage(service, last):
    assert not stage_ready([], assess([], DEFAULTS), percent=5, last=last)
    assert not ready([Minute(0, 5, Counts(), Counts(9000))], last=last)
    no_latency = [Minute(0, 5, Counts(9000), Counts(9000))]
    assert outcomes(no_latency)["latency"] is Outcome.CANNOT_MEASURE
    assert not ready(no_latency, last=last)
    earlier = service().run(10, 20)
    assert not stage_ready(earlier, assess(earlier, DEFAULTS), percent=50, last=last)


def test_a_quiet_service_advances_but_is_not_promoted(service):
    minutes = service(rate=0.2).run(10, 20)
    assert ready(minutes, last=False)
    assert not ready(minutes, last=True)


def test_requests_count_when_the_revisions_never_share_a_minute():
    sides = [(Counts(1, 1), Counts()), (Counts(), Counts(1))] * 30
    assert failed([Minute(60 * at, 50, *both) for at, both in enumerate(sides)]) == ["errors"]


class TestWithAllTheTraffic:
    @pytest.fixture
    def api(self, service):
        api = service()
        api.run(10, 0)
        return api

    def test_health_is_judged_against_earlier_minutes(self, api):
        assert ready(api.run(3, 100), last=True)
        assert "on the stable revision earlier" in assess(api.minutes, DEFAULTS)[0].sentence

    @pytest.mark.parametrize("trouble", [{"errors": 0.2}, {"slowdown": 3}])
    def test_a_short_outage_is_waited_out_and_a_lasting_one_is_not(self, api, trouble):
        assert not failed(api.run(6, 100, trouble))
        assert not ready(api.minutes, last=True)
        assert failed(api.run(5, 100, trouble))

    def test_a_collapse_fails_at_once(self, api):
        assert failed(api.run(1, 100, {"errors": 1})) == ["errors"]

    def test_nothing_passes_without_earlier_minutes(self, service):
        assert set(outcomes(service().run(5, 100)).values()) == {Outcome.NOT_ENOUGH_EVIDENCE}


def test_a_reporting_gate_decides_nothing_and_one_that_is_off_is_absent(service):
    minutes = service().run(7, 50, {"slowdown": 3})
    gates = GateSettings.model_validate({"latency": {"mode": "report"}})
    assert assess(minutes, gates)[2].outcome is Outcome.FAIL
    assert ready(minutes, last=True, gates=gates)
    assert "latency" not in outcomes(minutes, latency={"mode": False})


def test_a_wider_margin_lets_a_known_change_through(service):
    minutes = service().run(10, 50, {"errors": 0.015, "slowdown": 1.8})
    assert failed(minutes) == ["errors", "latency"]
    wide = outcomes(minutes, errors={"margin": 10}, latency={"margin": 400})
    assert set(wide.values()) == {Outcome.PASS}


def test_absolute_limits_ignore_the_stable_revision(service):
    minutes = service(errors=0.03).run(5, 50)  # the 99th percentile is 203 ms
    tight = outcomes(minutes, errors={"max_percent": 1}, latency={"max_ms": 150})
    loose = outcomes(minutes, errors={"max_percent": 5}, latency={"max_ms": 300})
    assert tight["errors limit"] is tight["latency limit"] is Outcome.FAIL
    assert loose["errors limit"] is loose["latency limit"] is Outcome.PASS


def test_quiet_logs_do_not_block_promotion(service):
    minutes = service().run(1, 50)
    for outcome, expected in ((Outcome.NOT_ENOUGH_EVIDENCE, True), (Outcome.FAIL, False)):
        logs = [Verdict("logs", outcome, False, "")]
        assert stage_ready(minutes, logs, percent=50, last=True) is expected


def test_the_tests_share_a_budget_of_one_percent():
    assert sum(harm.BUDGET.values()) == pytest.approx(0.01)


@st.composite
def counts(draw):
    requests = draw(st.sampled_from([0, 1, 2, 50, 10**4, 10**12]))
    errors = draw(st.sampled_from([0, requests // 100, requests // 2, requests]))
    latency = Histogram(draw(st.integers(0, 135)), (requests,)) if requests else Histogram()
    return Counts(requests, errors, draw(st.sampled_from([0, requests - errors])), latency)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 50, 100]), counts(), counts()), max_size=8))
def test_any_counts_get_a_verdict_and_a_failure_is_final(rows):
    gates = GateSettings.model_validate({"errors": {"max_percent": 1}, "latency": {"max_ms": 99}})
    minutes = [Minute(60 * at, *row) for at, row in enumerate(rows)]
    assert not any("nan" in verdict.sentence for verdict in assess(minutes, gates))
    assert set(failed(minutes[:-1], gates)) <= set(failed(minutes, gates))

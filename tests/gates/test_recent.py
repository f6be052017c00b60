import pytest

from rampway.gates import Counts, GateSettings, Minute, Outcome, assess_recent


def look(mine, theirs, rate=50, percent=5, seconds=60, minutes=(), gates=None, **more):
    settings = GateSettings.model_validate(gates or {})
    return assess_recent(
        mine,
        theirs,
        percent=percent,
        seconds=seconds,
        minutes=minutes,
        settings=settings,
        requests_per_second=rate,
        **more,
    )


@pytest.mark.parametrize("rate", [50, None])
def test_a_dead_candidate_is_caught(rate):
    assert look(150, 3, rate).rejects


@pytest.mark.parametrize(
    ("mine", "theirs", "rate"),
    [
        pytest.param(0, 0, 50, id="silence"),
        pytest.param(150, 2850, 50, id="shared outage"),
        pytest.param(60, 100, 500, id="wander"),
        pytest.param(60, 100, None, id="wander at an unknown rate"),
        pytest.param(2, 0, 0.5, id="bad luck"),
    ],
)
def test_logs_neither_pass_nor_panic(mine, theirs, rate):
    assert look(mine, theirs, rate).outcome is Outcome.NOT_ENOUGH_EVIDENCE


def test_a_truncated_read_is_judged_by_the_time_it_covers():
    assert look(195, 5, rate=5000, seconds=0.8).rejects
    assert not look(195, 5, rate=5000, seconds=60).rejects


def test_settled_minutes_give_the_request_rate():
    busy = [Minute(0, 5, Counts(1500), Counts(28500))]
    assert look(100, 0, rate=5).rejects
    assert not look(100, 0, rate=5, minutes=busy).rejects


def test_with_all_the_traffic_only_a_collapse_aborts():
    assert look(3000, 0, percent=100).rejects
    assert not look(600, 0, percent=100).rejects
    assert not look(3000, 0, rate=None, percent=100).rejects


def test_it_follows_its_gates_mode():
    reported = look(150, 0, gates={"errors": {"mode": "report"}})
    assert (reported.outcome, reported.rejects) == (Outcome.FAIL, False)
    assert look(150, 0, gates={"errors": {"mode": "off"}}, kind="rejections").rejects

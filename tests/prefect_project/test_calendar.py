"""Windows and freezes, above all across clock changes."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rampway.rollout.calendar import closed_until
from rampway.spec.rollout import DAYS, Schedule

OFFICE = {"days": ["mon", "tue", "wed", "thu", "fri"], "start": "09:00", "end": "17:00"}
CHANGES = [
    ("Europe/Berlin", "2026-03-29 01:00"),
    ("Europe/Berlin", "2026-10-25 01:00"),
    ("America/Santiago", "2026-09-06 04:00"),  # Midnight is skipped.
    ("America/Santiago", "2026-04-05 03:00"),
    ("Australia/Lord_Howe", "2026-10-03 15:30"),  # By half an hour.
    ("Pacific/Apia", "2011-12-30 10:00"),  # A whole day is skipped.
]
QUARTER = 900


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def opens(now, **schedule):
    closed = closed_until(Schedule.model_validate({"timezone": "Europe/Berlin", **schedule}), now)
    return closed[0] if closed else now


@pytest.mark.parametrize(
    ("window", "now", "expected"),
    [
        (OFFICE, "2026-03-27 15:59", "2026-03-27 15:59"),
        (OFFICE, "2026-03-27 16:00", "2026-03-30 07:00"),
        (OFFICE, "2026-10-23 15:00", "2026-10-26 08:00"),
        ({"days": "fri", "start": "22:00", "end": "02:00"}, "2026-01-10 00:30", "2026-01-10 00:30"),
        ({"start": "02:30", "end": "04:00"}, "2026-03-29 00:00", "2026-03-29 01:00"),
        ({"days": "sun", "start": "02:00", "end": "03:00"}, "2026-03-22 02:00", "2026-04-05 00:00"),
        ({"start": "02:15", "end": "02:45"}, "2026-10-25 01:20", "2026-10-26 01:15"),
    ],
)
def test_a_window_follows_the_wall_clock(window, now, expected):
    assert opens(utc(now), windows=[window]) == utc(expected)


def test_a_freeze_includes_its_last_day_and_ends_into_the_next_window():
    freezes = [
        {"start": "2026-12-28", "end": "2027-01-01"},
        {"start": "2026-12-24", "end": "2026-12-27", "reason": "holidays"},
    ]
    schedule = Schedule(timezone="Europe/Berlin", windows=[OFFICE], freezes=freezes)
    assert closed_until(schedule, utc("2026-12-23 23:00")) == (
        utc("2027-01-04 08:00"),
        "frozen (holidays) until Mon 2027-01-04 09:00 CET",
    )


def test_a_freeze_that_starts_in_a_skipped_hour_starts_at_the_jump():
    freezes = [{"start": "2026-03-29 02:30", "end": "2026-03-29 12:00"}]
    assert opens(utc("2026-03-29 01:10"), freezes=freezes) == utc("2026-03-29 10:00")


def test_a_freeze_for_ever_holds():
    freezes = [{"start": "2026-01-01", "end": "9999-12-30"}]
    assert opens(utc("2026-06-01"), windows=[OFFICE], freezes=freezes) > utc("9999-01-01")


def is_open(windows, frozen, wall):
    minute, today = wall.hour * 60 + wall.minute, wall.weekday()
    return not frozen[0] <= wall < frozen[1] and any(
        (today in days and start <= minute and (minute < end or end <= start))
        or ((today - 1) % 7 in days and end <= start and minute < end)
        for days, start, end in windows
    )


quarters = st.integers(0, 95).map(lambda count: count * 15)


@given(
    change=st.sampled_from(CHANGES),
    windows=st.lists(
        st.tuples(st.sets(st.integers(0, 6), min_size=1), quarters, quarters),
        min_size=1,
        max_size=3,
    ),
    freeze=st.tuples(st.integers(-100, 100), st.integers(100, 300)),
    offset=st.integers(-100, 100),
)
def test_it_opens_when_a_watcher_of_the_wall_clock_would(change, windows, freeze, offset):
    """The watcher goes by the latest time that the clock has shown."""
    zone, then = ZoneInfo(change[0]), utc(change[1])

    def wall(moment):
        shown = (datetime.fromtimestamp(moment - back * QUARTER, zone) for back in range(5))
        return max(one.replace(tzinfo=None) for one in shown)

    first = wall(then) + timedelta(minutes=15 * freeze[0])
    frozen = first, first + timedelta(minutes=15 * freeze[1])
    written = [
        {"days": [DAYS[day] for day in days]}
        | {key: f"{at // 60}:{at % 60:02}" for key, at in (("start", start), ("end", end))}
        for days, start, end in windows
    ]
    freezes = [{"start": str(frozen[0]), "end": str(frozen[1])}]
    expected = now = then + offset * QUARTER
    while not is_open(windows, frozen, wall(expected)):
        expected += QUARTER
    assert opens(now, timezone=change[0], windows=written, freezes=freezes) == expected

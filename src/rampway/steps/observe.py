"""One look at a canary: both services, the metrics, the request log and the probes."""

from collections.abc import Container, Iterator

from rampway.gates import (
    LAG,
    REJECTION_CODES,
    MetricGate,
    Outcome,
    Verdict,
    assess,
    assess_recent,
    judge_metric,
)
from rampway.gates.rates import Kind
from rampway.google import PROBE_USER_AGENT
from rampway.google.errors import Denied, GoogleError
from rampway.plan.model import Lane
from rampway.rollout.evidence import Samples, add_minutes, next_minute
from rampway.rollout.record import Release
from rampway.steps.probes import watch_probes
from rampway.steps.services import look_at_all
from rampway.steps.session import Session

_MOST_LOG_ENTRIES = 1000
_LONGEST_READ = 6 * 3600
_LOGS_DENIED = "go on without logs"


def observe(session: Session) -> list[Verdict]:
    """The gates' verdicts now. The evidence is saved, so that any process can carry on."""
    look_at_all(session)
    lane, canary = session.plan.canary, session.release.canary
    if lane is None or not canary.moves:
        return []
    now, gates = session.clock.now(), session.release.rollout.gates
    start, end = next_minute(canary), now - LAG
    samples: Samples = {}
    others: list[Verdict] = []
    try:
        samples = session.google.monitoring.traffic(
            lane.name, start, end, latency=gates.latency.mode != "off"
        )
    except GoogleError as error:
        end = start
        others.append(Verdict("monitoring", Outcome.CANNOT_MEASURE, False, str(error)))
    others += [_metric(session, gate, now) for gate in gates.metrics]
    others += [*_logs(session, lane, now), *watch_probes(session)]

    def take_in(release: Release) -> None:
        add_minutes(release.canary, samples, _candidates(release, lane), end)
        release.canary.verdicts = assess(release.canary.minutes, gates) + others

    session.save(take_in)
    return session.release.canary.verdicts


def _candidates(release: Release, lane: Lane) -> set[str]:
    return {name for part, name in release.parts_on(lane).items() if part != "baked"}


def _metric(session: Session, gate: MetricGate, now: float) -> Verdict:
    release = session.release
    since = max(release.canary.moves[0][0], now - _LONGEST_READ)
    revision = release.revisions.get("backend", release.candidate)
    try:
        points = session.google.monitoring.points(
            gate.filter.replace("${revision}", revision), gate.aligner, since, now - LAG
        )
    except GoogleError as error:
        return Verdict(gate.name, Outcome.CANNOT_MEASURE, gate.report_only, str(error))
    return judge_metric(gate, [value for _, value in points])


def _logs(session: Session, lane: Lane, now: float) -> Iterator[Verdict]:
    """Logs can only cut a release short, so nothing is lost when they cannot be read."""
    release = session.release
    moved, percent = release.canary.moves[-1]
    since = max(moved, now - LAG - 60)
    # A move that was begun but not recorded would make the split a guess.
    in_doubt = release.intents.get("move", 0) > moved
    if now - since < 5 or in_doubt:
        return
    try:
        failures = session.google.logs.failures(
            lane.name, since, _MOST_LOG_ENTRIES, exclude_user_agent=PROBE_USER_AGENT
        )
    except GoogleError as error:
        if isinstance(error, Denied) and _LOGS_DENIED not in release.intents:
            session.say(f"The request logs cannot be read, so a collapse shows later. {error}")
            session.intend(_LOGS_DENIED)
        return
    cut_off = len(failures) >= _MOST_LOG_ENTRIES
    candidates = _candidates(release, lane)
    kinds: dict[Kind, Container[int]] = {"errors": range(500, 600), "rejections": REJECTION_CODES}
    for kind, codes in kinds.items():
        ours = [revision in candidates for _, revision, status in failures if status in codes]
        verdict = assess_recent(
            sum(ours),
            len(ours) - sum(ours),
            percent=percent,
            seconds=failures[0][0] - failures[-1][0] if cut_off else session.clock.now() - since,
            minutes=release.canary.minutes,
            settings=release.rollout.gates,
            requests_per_second=release.plan.requests_per_second,
            kind=kind,
        )
        if verdict.outcome is Outcome.FAIL:
            yield verdict

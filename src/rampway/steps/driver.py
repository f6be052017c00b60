"""Driving a release until it ends, waits for a person, or has nothing to do for a while."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from rampway.errors import Failed, Problem, RampwayError, Transient
from rampway.google.errors import Unavailable
from rampway.plan.model import Step
from rampway.plan.stamp import Stamp, stamp_of
from rampway.rollout.decide import Advance, Ask, Reject, decide
from rampway.rollout.halts import AskPerson, Interfered, Later, Overruled, Rejected, Replaced
from rampway.rollout.record import Hold, Record, Release
from rampway.rollout.ways import undo
from rampway.steps.canary import reject_if_harmful
from rampway.steps.catalog import Runner, run_in_order
from rampway.steps.interference import hold_for, withdraw
from rampway.steps.lease import Busy, leased
from rampway.steps.observe import observe
from rampway.steps.retry import retrying
from rampway.steps.rollback import carry_out
from rampway.steps.services import look_at_all
from rampway.steps.session import Session
from rampway.steps.site import Site
from rampway.store import StoreUnavailable


def drive(
    site: Site,
    release: Release,
    runner: Runner = run_in_order,
    *,
    detach: bool = False,
    run_id: str | None = None,
    wait_for_lease: bool = True,
) -> Release:
    """Returns the release as it then stands. With `detach`, a long wait returns with `due` set.

    Raises Busy if a live process is driving it, and Failed if Google or the store is out of
    reach; the release is then still there to resume.
    """

    def work(session: Session) -> None:
        session.set(due=None, **({"run_id": run_id} if run_id else {}))
        runner(session, _pending(session.release))
        _finish(session)

    return _turn(site, release, work, detach=detach, wait=wait_for_lease)


def keep_watch(site: Site, release: Release) -> Release:
    """One look at the gates of a release that holds no process. It rolls back if they fail, and
    never advances; `due` tells when whoever carries the release should go on."""

    def work(session: Session) -> None:
        kind = next((step.kind for step in _pending(session.release)), "")
        if kind == "watch":
            with suppress(Interfered):  # The step itself ends the watch then.
                reject_if_harmful(observe(session))
        elif kind in ("canary", "promote"):
            verdicts = observe(session)
            action = decide(session.release, verdicts, now := session.clock.now())
            if isinstance(action, Reject):
                raise Rejected(action.reason)
            hold = session.release.hold
            if isinstance(action, Ask):
                raise AskPerson(action.hold)
            if not (hold and hold.key.startswith("check ")):
                due = now if isinstance(action, Advance) else max(action.until, now + 1)
                session.set(hold=None, due=due)

    return _turn(site, release, work, detach=True, wait=False)


def _pending(release: Release) -> Sequence[Step]:
    return [step for step in release.plan.steps if step.name not in release.done]


def _turn(
    site: Site, release: Release, work: Callable[[Session], None], *, detach: bool, wait: bool
) -> Release:
    with leased(site.journal, wait=wait) as driver:

        def take(record: Record) -> None:
            if record.active and record.active.id == release.id:
                record.driver = driver

        session = Session(site, release, driver, detach=detach)
        try:
            if site.journal.update(take).driver == driver:
                _handle_rollbacks(session, partial(_handle_waits, session, work))
        except Replaced:
            cause = f"another process has taken over release {release.id}"
            raise Busy(Problem(cause, "Follow it with `rampway status`.")) from None
        except (Unavailable, StoreUnavailable, Transient) as error:
            site.announce("stuck", str(error), session.release)
            cure = "Run the same command to go on, or `rampway rollback` to go back."
            raise Failed(
                *error.problems, Problem(f"release {release.id} is unfinished", cure)
            ) from None
    return next((one for one in site.journal.history() if one.id == release.id), release)


def _handle_rollbacks(session: Session, work: Callable[[], None]) -> None:
    site = session.site
    try:
        work()
    except Overruled:
        record = site.journal.read()
        if record.undoing or (record.active and record.active.id == session.release.id):
            elsewhere = undo(session.release, "Rolled back from another machine.", by_person=True)
            carry_out(site, record.undoing or elsewhere)


def _handle_waits(session: Session, work: Callable[[Session], None]) -> None:
    try:
        session.refresh()
        if (hold := session.release.hold) and hold.kind == "interference":
            retrying(session.clock, partial(withdraw, session.site, session.release))
        else:
            _handle_faults(session, work)
    except Later as later:
        session.set(due=later.until)
    except AskPerson as ask:
        _hold(session, ask.hold)
    except Interfered as interference:
        _hold(session, hold_for(str(interference)))
        retrying(session.clock, partial(withdraw, session.site, session.release))


def _handle_faults(session: Session, work: Callable[[Session], None]) -> None:
    outcome: Literal["rolled_back", "failed"]
    try:
        return work(session)
    except Rejected as rejection:
        reason, outcome = str(rejection), "rolled_back"
    except (Unavailable, StoreUnavailable, Transient):
        raise
    except RampwayError as error:
        reason, outcome = str(error), "failed"
    session.site.say(
        f"Rolling back: {reason}" if outcome == "rolled_back" else f"Stopping: {reason}"
    )
    _check_before_undoing(session)
    carry_out(session.site, undo(session.release, reason, outcome=outcome))
    return None


def _check_before_undoing(session: Session) -> None:
    """An automatic rollback overrides no one, but goes ahead if it cannot look."""
    try:
        session.save(lambda release: None)
        look_at_all(session)
    except RampwayError as error:
        session.site.say(f"Going on without a last look: {error}")


def _hold(session: Session, hold: Hold) -> None:
    old = session.release.hold
    is_news = old is None or old.key != hold.key
    if is_news:
        session.say(f"Waiting for a person. {hold.reason}")
    session.set(hold=hold, due=None)
    if is_news:
        session.site.announce("waiting", hold.reason, session.release)


def _finish(session: Session) -> None:
    site, plan, now = session.site, session.plan, session.clock.now()
    stamps: dict[str, Stamp | None] = {
        lane.name: stamp_of(site.google.run.service(lane.name)) for lane in plan.lanes
    }
    serving = " and ".join(filter(None, map(session.release.result_on, plan.lanes)))
    failures = " ".join(session.release.failures)
    reason = f"Serving {serving}" + (f", but {failures}" if failures else ".")
    released = {change.key for change in plan.changes}

    def close(record: Record) -> None:
        release = session.own(record)
        release.outcome = "failed" if failures else "promoted"
        release.reason, release.ended, release.hold = reason, now, None
        record.rejected = [key for key in record.rejected if key not in released]
        for lane in plan.lanes:
            record.keep_ledger(lane.name, lane.ledger, stamps[lane.name])

    site.announce("failed" if failures else "promoted", reason, site.journal.update(close).release)

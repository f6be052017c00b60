"""Deciding where a rollback goes, and keeping the record in step with it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from rampway.errors import Problem, RampwayError, Refused
from rampway.google.errors import GoogleError
from rampway.plan.fields import IMAGE, Json
from rampway.plan.live import LiveService, has_failed, revision_fields
from rampway.plan.stamp import Stamp, stamp_of
from rampway.plan.traffic import Traffic
from rampway.rollout.order import Order, Way
from rampway.rollout.record import Record, Release
from rampway.rollout.ways import undo, undo_from_stamps, way_to
from rampway.steps import cloudrun
from rampway.steps.retreat import Retreat
from rampway.steps.site import Site
from rampway.store import StoreUnavailable

T = TypeVar("T")

_STORE_PATIENCE = 3.0
_UNDONE = ("rolled_back", "failed")


@dataclass
class Undone:
    release: str
    summary: str
    notes: list[str] = field(default_factory=list)


def rollback(
    site: Site,
    *,
    to: str | None = None,
    reason: str = "Rolled back on request.",
    only: str | None = None,
) -> Undone:
    """Undo the running or the last release, or go back to the release or revision named `to`.

    With `only`, it is refused unless that is the release which it would undo.
    """
    record = _briefly(site.journal.read)
    notes = [] if record else ["The store could not be read, so this went by the annotations."]
    services = _services(site)
    stamps = [
        stamp for service in services.values() if (stamp := stamp_of(service)) and stamp.release
    ]
    newest = max(stamps, key=lambda stamp: stamp.started, default=None)
    order: Order | None
    if to is not None:
        order = _order_to(site, to, services, newest, reason)
    elif (order := _order(site, record, services, newest, reason)) is None:
        release = newest.release if newest else ""
        return Undone(
            release, f"Release {release} is already rolled back; --to goes further.", notes
        )
    if only not in (None, order.release):
        raise Refused(Problem(f"release {order.release} has begun since", "See `rampway status`."))
    _check_target(site, order, services)
    notes += carry_out(site, order, store=record is not None)
    if order.outcome == "failed":
        return Undone(
            order.release, f"Release {order.release} is stopped; it was the first.", notes
        )
    serving = "; ".join(str(way.target.traffic) for way in order.ways if way.target.traffic.split)
    return Undone(order.release, f"Rolled back. Serving: {serving or 'what served before'}.", notes)


def carry_out(site: Site, order: Order, *, store: bool = True) -> list[str]:
    """The record says that a rollback has begun until it has ended, so that it is retried."""

    def note(record: Record) -> None:
        last = record.release
        if last is None or last.started <= order.started:
            record.undoing = order

    store = store and _briefly(lambda: site.journal.update(note)) is not None
    retreat = Retreat(site, order)
    try:
        retreat.run()
    except RampwayError as error:
        site.announce("stuck", f"The rollback of {order.release} failed: {error}", None)
        raise
    if store:
        with suppress(StoreUnavailable):
            _note_undone(site, order, retreat.notes)
    return retreat.notes


def catch_up(site: Site) -> Record:
    """The record, told of a rollback that could not reach the store."""
    record = site.journal.read()
    release = record.release
    if release and release.outcome not in _UNDONE and not record.undoing:
        stamps = [
            stamp_of(site.google.run.service(lane.name))
            for lane in release.plan.lanes
            if lane.is_touched
        ]
        if is_undone(release, stamps):
            return _note_undone(site, undo(release, "Rolled back from another machine."), [])
    return record


def is_undone(release: Release, stamps: list[Stamp | None]) -> bool:
    ours = [stamp for stamp in stamps if stamp and stamp.release == release.id]
    return bool(ours) and all(stamp.state in _UNDONE for stamp in ours)


def _note_undone(site: Site, order: Order, notes: list[str]) -> Record:
    now = site.clock.now()
    ended: list[Release] = []

    def note(record: Record) -> None:
        ended.clear()
        if record.undoing and record.undoing.release == order.release:
            record.undoing = None
        release = record.release
        if release and release.id == order.release and release.outcome not in _UNDONE:
            release.outcome, release.reason = order.outcome, " ".join([order.reason, *notes])
            release.ended, release.hold, release.due = now, None, None
            release.events.append((now, release.reason))
            ended.append(release)
            if order.outcome == "rolled_back":
                keys = [change.key for change in release.plan.changes]
                record.rejected = list(dict.fromkeys(record.rejected + keys))

    record = site.journal.update(note)
    for release in ended:
        site.announce(order.outcome, release.reason, release)
    return record


def _services(site: Site) -> dict[str, Json]:
    """Gateway first."""
    names = filter(None, (site.spec.gateway_name, site.spec.service.name))
    return {name: service for name in names if (service := site.google.run.service(name))}


def _order(
    site: Site, record: Record | None, services: dict[str, Json], newest: Stamp | None, reason: str
) -> Order | None:
    """None if it is all undone already."""
    release = record.release if record else None
    if record and record.undoing:
        return record.undoing
    stamps = {name: stamp_of(service) for name, service in services.items()}
    if release and not (newest and newest.started > release.started):
        touched = any(lane.is_touched for lane in release.plan.lanes)
        if release.outcome is None or (touched and not is_undone(release, [*stamps.values()])):
            if release.outcome in _UNDONE and not (newest and newest.release == release.id):
                return None
            return _unless_first(undo(release, reason, by_person=True), release.outcome is None)
    if newest is None:
        cause = f"Rampway has made no release of {site.spec.service.name} to roll back"
        raise Refused(Problem(cause, "Name a revision with --to, or use `rampway traffic set`."))
    ours = {
        name: stamp for name, stamp in stamps.items() if stamp and stamp.release == newest.release
    }
    if all(stamp.state in _UNDONE for stamp in ours.values()):
        return None
    lives = [
        cloudrun.read_live(site.google, name, services[name], stamp.back.traffic.main)
        for name, stamp in ours.items()
    ]
    running = any(stamp.is_open for stamp in ours.values())
    return _unless_first(undo_from_stamps(newest, lives, reason), running)


def _unless_first(order: Order, running: bool) -> Order:
    if order.outcome == "failed" and not running:
        cause = f"release {order.release} was the first, so there is nothing to go back to"
        raise Refused(Problem(cause, "Release a good image instead."))
    return order


def _order_to(
    site: Site, to: str, services: dict[str, Json], newest: Stamp | None, reason: str
) -> Order:
    backend = site.spec.service.name
    releases = [one for one in site.journal.history() if one.ended and "clean-up" in one.done]
    past = next((one for one in releases if to in (one.id, one.result_on(one.plan.backend))), None)
    if past is None and not (to.startswith(f"{backend}-") and backend in services):
        raise Refused(
            Problem(
                f"{to} is no promoted release or revision of {backend}", "See `rampway history`."
            )
        )
    lanes = {lane.name: lane for lane in past.plan.lanes} if past else {}
    ways: list[Way] = []
    forward = False
    for name, service in services.items():
        revision = (
            past.result_on(lanes[name])
            if past and name in lanes
            else to
            if name == backend
            else None
        )
        if revision is None:
            continue
        live = cloudrun.read_live(site.google, name, service, revision)
        ledger = lanes[name].ledger if name in lanes else (live.stamp or Stamp()).ledger
        ways.append(way_to(live, revision, ledger, _api_of(past) if name != backend else None))
        forward |= name != backend and _is_newer(site, live)
    running = site.journal.read().active
    stamp = newest or Stamp(release="manual")
    return Order(
        release=running.id if running else stamp.release,
        started=running.started if running else stamp.started,
        # A newer gateway config must not meet the older backend either.
        ways=ways[::-1] if forward else ways,
        reason=reason,
        by_person=True,
    )


def _api_of(release: Release | None) -> tuple[str, str] | None:
    api = release.plan.api if release else None
    config_id = release.configs.get("gateway", api.config_id) if release and api else None
    return (api.name, config_id) if api and config_id else None


def _is_newer(site: Site, live: LiveService) -> bool:
    serving = site.google.run.revision(live.name, live.traffic.main or live.latest) or {}
    return bool((live.stable_revision or {}).get("createTime", "") > serving.get("createTime", ""))


def _check_target(site: Site, order: Order, services: dict[str, Json]) -> None:
    """A revision that serves has proved that it runs. Any other must still be able to start."""
    problems: list[Problem] = []
    for way in order.ways:
        serving = Traffic.serving(services.get(way.name, {})).split
        for name in way.target.traffic.split.keys() - serving.keys():
            with suppress(GoogleError):  # Not knowing is no reason to stay on a bad release.
                problems += _cannot_start(site, way.name, name)
    if problems:
        raise Refused(*problems)


def _cannot_start(site: Site, service: str, name: str) -> list[Problem]:
    from rampway.steps.secrets import unreadable_secrets

    cure = "Choose another target with --to; `rampway traffic set` makes no such check."
    revision = site.google.run.revision(service, name)
    if revision is None or has_failed(revision):
        return [Problem(f"the rollback target {name} is deleted or broken", cure)]
    problems = [
        Problem(f"the rollback target {name} cannot start: {one.cause}", f"{one.cure} {cure}")
        for one in unreadable_secrets(site.google, revision)
    ]
    image = revision_fields(revision)[IMAGE]
    if not problems and site.google.images.resolve(image) is None:
        problems.append(Problem(f"the rollback target {name} cannot start: {image} is gone", cure))
    return problems


def _briefly(work: Callable[[], T]) -> T | None:
    """The store's answer, if it comes soon. A rollback does not wait for it."""
    answers: list[T] = []

    def run() -> None:
        with suppress(RampwayError):
            answers.append(work())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_STORE_PATIENCE)
    return next(iter(answers), None)

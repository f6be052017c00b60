"""Where a rollback goes, and whether that can still start."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rampway.errors import Problem, Refused
from rampway.plan.fields import IMAGE, Json
from rampway.plan.live import LiveService, has_failed, revision_fields
from rampway.plan.stamp import Stamp, stamp_of
from rampway.plan.traffic import Traffic
from rampway.rollout.order import Order, Way
from rampway.rollout.ownership import is_undone
from rampway.rollout.record import Record, Release
from rampway.rollout.ways import undo, undo_from_stamps, way_to
from rampway.steps import cloudrun
from rampway.steps.patience import briefly
from rampway.steps.site import Site

_OTHER_TARGET = "Choose another target with --to; `rampway traffic set` makes no such check."


@dataclass
class Lookout:
    """One look at the services, gateway first. `record` is None if the store is out of reach."""

    site: Site
    record: Record | None
    services: dict[str, Json]
    reason: str

    @cached_property
    def _stamps(self) -> dict[str, Stamp]:
        found = {name: stamp_of(service) for name, service in self.services.items()}
        return {name: stamp for name, stamp in found.items() if stamp and stamp.release}

    @cached_property
    def _newest(self) -> Stamp | None:
        return max(self._stamps.values(), key=lambda stamp: stamp.started, default=None)

    @cached_property
    def _recorded(self) -> Release | None:
        """The record's release, unless one from another store has come since."""
        release = self.record.release if self.record else None
        overtaken = release and self._newest and self._newest.started > release.started
        return None if overtaken else release

    @property
    def last_release(self) -> str:
        return self._recorded.id if self._recorded else self._newest.release if self._newest else ""

    def previous(self) -> Order | None:
        """The order that undoes the last release. None if that is done already."""
        if order := self._unfinished():
            return order
        release, newest = self._recorded, self._newest
        if release and (release.is_undone or is_undone(release, [*self._stamps.values()])):
            return None
        if release and any(lane.is_touched for lane in release.plan.lanes):
            order = undo(release, self.reason, by_person=True)
        elif newest is None:
            cause = f"Rampway has made no release of {self.site.spec.service.name} to roll back"
            raise Refused(
                Problem(cause, "Name a revision with --to, or use `rampway traffic set`.")
            )
        elif all(one.is_undone for one in self._stamps_of(newest).values()):
            return None
        else:
            order = self._from_stamps(newest)
        if order.outcome == "failed":
            cause = f"release {order.release} was the first, so there is nothing to go back to"
            raise Refused(Problem(cause, "Release a good image instead."))
        return order

    def named(self, to: str) -> Order:
        """The order that goes to a release, or to a revision of the backend."""
        backend, past = self.site.spec.service.name, self._past(to)
        lanes = {lane.name: lane for lane in past.plan.lanes} if past else {}
        # A service that the target says nothing of must still leave a canary behind.
        unfinished, newest = self._unfinished(), self._newest or Stamp(release="manual")
        ways = {way.name: way for way in unfinished.ways} if unfinished else {}
        forward = False
        for name, service in self.services.items():
            revision = past.result_on(lanes[name]) if past and name in lanes else None
            if revision := revision or (to if name == backend else None):
                live = cloudrun.read_live(self.site.google, name, service, revision)
                ledger = lanes[name].ledger if name in lanes else (live.stamp or Stamp()).ledger
                api = None if name == backend else _api_of(past)
                ways[name] = way_to(live, revision, ledger, api)
                forward |= name != backend and self._is_newer(live)
        return Order(
            release=unfinished.release if unfinished else newest.release,
            started=unfinished.started if unfinished else newest.started,
            # A newer gateway config must not meet the older backend either.
            ways=sorted(ways.values(), key=lambda way: (way.name == backend) != forward),
            reason=self.reason,
            by_person=True,
            named=True,
        )

    def check(self, order: Order) -> None:
        """A revision that serves has proved that it runs. Any other must still be able to start."""

        def problems() -> list[Problem]:
            return [problem for way in order.ways for problem in self._cannot_start(way)]

        # Not knowing is no reason to stay on a bad release.
        if found := briefly(problems, 2 * self.site.patience):
            raise Refused(*found)

    def _unfinished(self) -> Order | None:
        if self.record and self.record.undoing:
            return self.record.undoing
        release, stamps = self._recorded, self._stamps.values()
        if release and (
            release.outcome is None or any(s.is_open and s.release == release.id for s in stamps)
        ):
            return undo(release, self.reason, by_person=True)
        stamp = max((s for s in stamps if s.is_open), key=lambda s: s.started, default=None)
        return self._from_stamps(stamp) if stamp else None

    def _stamps_of(self, one: Stamp) -> dict[str, Stamp]:
        return {name: s for name, s in self._stamps.items() if s.release == one.release}

    def _from_stamps(self, one: Stamp) -> Order:
        lives = [
            cloudrun.read_live(self.site.google, name, self.services[name], stamp.back.traffic.main)
            for name, stamp in self._stamps_of(one).items()
        ]
        return undo_from_stamps(one, lives, self.reason)

    def _past(self, to: str) -> Release | None:
        backend = self.site.spec.service.name
        for one in self.site.journal.history() if self.record else ():
            if "clean-up" in one.done and to in (one.id, one.result_on(one.plan.backend)):
                return one
        if to.startswith(f"{backend}-") and backend in self.services:
            return None
        cause = f"{to} is no promoted release or revision of {backend}"
        without = "Without the store, only a revision can be named; see `rampway revision list`."
        raise Refused(Problem(cause, "See `rampway history`." if self.record else without))

    def _is_newer(self, live: LiveService) -> bool:
        """Than the oldest revision that serves."""
        serving = (self.site.google.run.revision(live.name, name) for name in live.traffic.split)
        oldest = min(((one or {}).get("createTime", "") for one in serving), default="")
        return bool((live.stable_revision or {}).get("createTime", "") > oldest)

    def _cannot_start(self, way: Way) -> Iterator[Problem]:
        from rampway.steps.secrets import unreadable_secrets

        google, serving = self.site.google, Traffic.serving(self.services.get(way.name, {})).split
        for name in (name for name in way.target.traffic.split if name not in serving):
            target, revision = f"the rollback target {name}", google.run.revision(way.name, name)
            if revision is None or has_failed(revision):
                yield Problem(f"{target} is deleted or broken", _OTHER_TARGET)
            elif problems := unreadable_secrets(google, revision):
                for one in problems:
                    cure = f"{one.cure} {_OTHER_TARGET}"
                    yield Problem(f"{target} cannot start: {one.cause}", cure)
            elif google.images.resolve(image := revision_fields(revision)[IMAGE]) is None:
                yield Problem(f"{target} cannot start: {image} is gone", _OTHER_TARGET)


def _api_of(release: Release | None) -> tuple[str, str] | None:
    api = release.plan.api if release else None
    config_id = release.configs.get("gateway", api.config_id) if release and api else None
    return (api.name, config_id) if api and config_id else None

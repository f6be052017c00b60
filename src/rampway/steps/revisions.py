"""Revisions apart from traffic, and traffic apart from revisions."""

import re
from collections.abc import Mapping
from functools import partial

from rampway.errors import Failed, Problem, Refused
from rampway.plan.fields import IMAGE, Json
from rampway.plan.live import LiveService, has_failed, ready_condition, revision_fields
from rampway.plan.model import Lane, Request
from rampway.plan.planner import backend_diff
from rampway.plan.service import follows
from rampway.plan.stamp import Stamp
from rampway.plan.stored import Stored, fingerprint
from rampway.plan.traffic import LATEST, MAX_TAG_AND_NAME, MIN_TAG, Traffic, is_our_tag, short_name
from rampway.spec.bundle import Bundle
from rampway.steps import cloudrun
from rampway.steps.planning import ledgers_of, look_around, under_way
from rampway.steps.retention import needed
from rampway.steps.retry import retrying
from rampway.steps.rollback import catch_up
from rampway.steps.site import Site


class Revision(Stored):
    name: str
    image: str | None
    ready: bool
    percent: int
    tags: list[str]
    created: str


class DidNotStart(Failed):
    exit_code = 3


def create_revision(
    site: Site, bundle: Bundle, request: Request, *, tag: str | None = None, name: str | None = None
) -> Revision:
    """The spec's service with the request's overrides, and no traffic."""
    record, service = catch_up(site), bundle.spec.service.name
    alone = bundle.spec.model_copy(update={"gateway": None, "domains": ()})
    bundle = bundle.model_copy(update={"spec": alone})
    survey, problems = look_around(site, bundle, request, record)
    name = name and (name if name.startswith(f"{service}-") else f"{service}-{name}")
    problems += _naming_problems(site, service, tag, name)
    if survey:
        problems += under_way(site, record, [survey.backend])
        if survey.backend.stable is None:
            cause = f"{service} serves nothing yet, and a first revision takes all the traffic"
            problems.append(Problem(cause, "Run `rampway release` first."))
    if survey is None or problems:
        raise Refused(*problems)
    lane = backend_diff(bundle, request, survey, ledgers_of(record, survey)).lane(
        revision=True, public=None
    )
    return _Draft(site, survey.backend, lane, name).make(tag)


def list_revisions(site: Site, name: str) -> list[Revision]:
    traffic = _live(site, name).traffic
    return [_described(revision, traffic) for revision in site.google.run.revisions(name)]


def delete_revisions(site: Site, name: str, revisions: list[str]) -> None:
    live, problems = _live(site, name), []
    release, keep = catch_up(site).active, needed(live)
    keep |= dict.fromkeys(release.revisions.values() if release else (), "a release is using it")
    for revision in revisions:
        if revision in keep:
            problems.append(Problem(f"{revision} cannot be deleted: {keep[revision]}"))
        elif site.google.run.revision(name, revision) is None:
            problems.append(
                Problem(f"{name} has no revision {revision}", "See `rampway revision list`.")
            )
    if problems:
        raise Refused(*problems)
    for revision in revisions:
        retrying(site.clock, partial(site.google.run.delete_revision, name, revision))
    for revision in revisions:
        cloudrun.await_deletion(site.google, name, revision)


def set_traffic(site: Site, name: str, shares: Mapping[str, int]) -> None:
    """`shares` are by revision, by tag, or for `latest`. Tags stay where they are."""
    if (total := sum(shares.values())) != 100:
        raise Refused(Problem(f"the shares add up to {total}", "Make them add up to 100."))

    def attempt() -> Traffic:
        live = _live(site, name)
        if blockers := under_way(site, catch_up(site), [live]):
            raise Refused(*blockers)
        split: dict[str, int] = {}
        for target, percent in shares.items():
            revision = _resolve(site, live, target)
            split[revision] = split.get(revision, 0) + percent
        floating = {tag: LATEST for tag, to in follows(live).tags.items() if to == LATEST}
        wanted = Traffic(
            split={k: v for k, v in split.items() if v}, tags=live.traffic.tags | floating
        )
        stamp = (live.stamp or Stamp()).model_copy(
            update={"follows": follows(live), "unproven": None}
        )
        cloudrun.write(site.google, live.service or {}, stamp, wanted)
        return wanted

    wanted = retrying(site.clock, attempt)
    if failure := cloudrun.await_traffic(
        site.google, name, wanted, partial(site.google.run.service, name)
    ):
        raise Failed(Problem(f"{name} does not serve {wanted}. {failure}"))


class _Draft:
    """A revision outside any release, made under the same etag fence."""

    def __init__(self, site: Site, before: LiveService, lane: Lane, name: str | None) -> None:
        self._site, self._before, self._lane = site, before, lane
        self._template = (lane.template or {}) | ({"revision": name} if name else {})
        self._look = partial(site.google.run.service, lane.name)
        self._stamp = (before.stamp or Stamp()).model_copy(
            update={
                "follows": lane.follows,
                "draft": fingerprint([self._template, site.clock.now(), before.latest]),
                "ledger": lane.ledger_before.model_copy(
                    update={
                        "owns": list(dict.fromkeys(lane.ledger_before.owns + lane.ledger.owns)),
                        "overrides": lane.ledger.overrides,
                    }
                ),
            }
        )

    def make(self, tag: str | None) -> Revision:
        site, lane = self._site, self._lane
        retrying(site.clock, self._write_template)
        made = LiveService(lane.name, cloudrun.settled(site.google, lane.name, self._look))
        if failure := cloudrun.start_failure(site.google, made.service or {}):
            retrying(site.clock, partial(self._write, lane.traffic, lane.restore))
            cloudrun.settled(site.google, lane.name, self._look)
            raise DidNotStart(Problem(f"{made.latest} did not start. {failure}"))
        traffic = lane.traffic.with_tags({tag: made.latest} if tag else {})
        retrying(site.clock, partial(self._write, traffic, None))
        if failure := cloudrun.await_traffic(site.google, lane.name, traffic, self._look):
            raise Failed(Problem(f"{made.latest} could not be tagged. {failure}"))
        return _described(site.google.run.revision(lane.name, made.latest) or {}, traffic)

    def _write_template(self) -> None:
        live = _live(self._site, self._lane.name)
        if live.stamp and live.stamp.draft == self._stamp.draft:
            return
        if (live.service or {})["etag"] != (self._before.service or {})["etag"]:
            raise Refused(Problem(f"another writer has just changed {live.name}", "Try again."))
        settings = [edit for edit in self._lane.settings if edit.path == ("launchStage",)]
        cloudrun.write(
            self._site.google,
            live.service or {},
            self._stamp,
            self._lane.traffic,
            template=self._template,
            settings=settings,
            force=True,
        )

    def _write(self, traffic: Traffic, template: Json | None) -> None:
        live = _live(self._site, self._lane.name)
        intent = Traffic.intended(live.service or {})
        if (
            not live.stamp
            or live.stamp.draft != self._stamp.draft
            or live.stamp.is_open
            or live.stamp.traffic != intent
        ):
            raise Failed(
                Problem(f"another writer has changed {live.name}", "See `rampway status`.")
            )
        cloudrun.write(
            self._site.google, live.service or {}, live.stamp, traffic, template=template
        )


def _live(site: Site, name: str) -> LiveService:
    service = site.google.run.service(name)
    if service is None:
        raise Refused(Problem(f"the service {name} does not exist", "Run `rampway release` first."))
    return LiveService(name, service)


def _resolve(site: Site, live: LiveService, target: str) -> str:
    if target in live.traffic.tags:
        return live.traffic.tags[target]
    name = live.latest if target.upper() == LATEST else target
    revision = (
        site.google.run.revision(live.name, name) if name.startswith(f"{live.name}-") else None
    )
    if revision is None:
        raise Refused(
            Problem(
                f"{target} is no revision or tag of {live.name}", "See `rampway revision list`."
            )
        )
    if has_failed(revision):
        raise Refused(Problem(f"{name} did not start, so it cannot serve", "Choose another."))
    return LATEST if target.upper() == LATEST else name


def _naming_problems(site: Site, service: str, tag: str | None, name: str | None) -> list[Problem]:
    problems, room = [], MAX_TAG_AND_NAME - len(service)
    if tag is not None:
        fits = re.fullmatch(r"[a-z][a-z0-9-]*[a-z0-9]", tag) and MIN_TAG <= len(tag) <= room
        if not fits or is_our_tag(tag):
            cure = (
                f"Use {MIN_TAG} to {room} lower-case letters, digits and hyphens; rw… is Rampway's."
            )
            problems.append(Problem(f"{tag!r} cannot be a tag", cure, field="--tag"))
    if name and not re.fullmatch(r"[a-z0-9-]{1,62}[a-z0-9]", name):
        cure = "Use lower-case letters, digits and hyphens; 63 in all."
        problems.append(Problem(f"{name!r} cannot name a revision", cure, field="--name"))
    elif name and site.google.run.revision(service, name):
        problems.append(Problem(f"the revision {name} exists", "Choose another.", field="--name"))
    return problems


def _described(revision: Json, traffic: Traffic) -> Revision:
    name = short_name(revision.get("name", ""))
    return Revision(
        name=name,
        image=revision_fields(revision).get(IMAGE),
        ready=ready_condition(revision).get("state") == "CONDITION_SUCCEEDED",
        percent=traffic.split.get(name, 0),
        tags=sorted(tag for tag, target in traffic.tags.items() if target == name),
        created=revision.get("createTime", ""),
    )

"""One digest for a spec's tag, from the first environment to the last region."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from rampway.errors import Problem, RampwayError, Refused
from rampway.fleet.members import Member
from rampway.fleet.order import chosen
from rampway.fleet.sites import Sites
from rampway.google.errors import Denied
from rampway.plan.model import Request
from rampway.plan.pins import digest_in, repository_of
from rampway.rollout.record import Release

_RECENT = 20


@dataclass
class Pinned:
    requests: dict[Member, Request] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def pin(members: Sequence[Member], sites: Sites, request: Request) -> Pinned:
    """For the members of one spec. An image becomes REPOSITORY:TAG@DIGEST, so that a record
    tells which tag it came from."""
    pinned = Pinned(dict.fromkeys(chosen(members), request))
    if len(members) == 1:
        return pinned
    images = {one: image for one in members if (image := _image_of(one, request))}
    for version in dict.fromkeys(map(_version, images.values())):
        alike = {one: image for one, image in images.items() if _version(image) == version}
        if not chosen(alike):
            continue
        first = chosen(alike)[0]
        trial = _Trial(members, first, alike, sites)
        digest = (
            digest_in(version)
            or _under_way(alike, sites)
            or trial.digest_of_tag()
            or _resolve(first, alike[first], sites)
        )
        if digest is None:
            continue  # The plan says what is wrong with it, and where.
        pinned.warnings += trial.doubts(digest)
        for member in chosen(alike):
            image = f"{alike[member].partition('@')[0]}@{digest}"
            overrides = request.overrides.model_copy(update={"image": image})
            pinned.requests[member] = request.model_copy(update={"overrides": overrides})
    return pinned


class _Trial:
    """What happened in the environment before `first`'s, where this run does not go."""

    def __init__(
        self, members: Sequence[Member], first: Member, images: dict[Member, str], sites: Sites
    ) -> None:
        names = list(dict.fromkeys(one.place.environment for one in members))
        index = names.index(first.place.environment)
        self._first, self._image = first, images[first]
        self._name = names[index - 1] if index else None
        self._releases: list[Release] = []
        self._errors: list[RampwayError] = []
        earlier = [one for one in members if index and one.place.environment == self._name]
        self._applies = bool(earlier) and not chosen(earlier)
        for member in earlier if self._applies else ():
            try:
                self._releases += islice(sites[member].journal.history(), _RECENT)
            except RampwayError as error:
                self._errors.append(error)
        self._releases.sort(key=lambda release: release.started, reverse=True)

    def digest_of_tag(self) -> str | None:
        """What the tag stood for when it was last tried there; it may have moved since."""
        for release in self._releases:
            tried = release.request.overrides.image or release.bundle.spec.service.image or ""
            if _version(tried.partition("@")[0]) == _version(self._image):
                return digest_in(release.plan.image or "") or None
        return None

    def doubts(self, digest: str) -> Iterator[str]:
        tried = [one for one in self._releases if digest_in(one.plan.image or "") == digest]
        if not self._applies or any(one.outcome == "promoted" for one in tried):
            return
        if tried:
            phase = tried[0].phase.replace("_", " ")
            cause = f"{self._image} has not passed {self._name} (release {tried[0].id}: {phase})"
            cure = f"Let it pass there first, with --environment {self._name}."
            raise Refused(Problem(cause, cure, file=self._first.file))
        unread = f" ({self._errors[0]})" if self._errors else ""
        yield f"No record shows that {self._image} has passed {self._name}{unread}."


def _image_of(member: Member, request: Request) -> str | None:
    service = member.bundle.spec.service
    left_alone = "image" in service.unmanaged or request.keep_image
    return request.overrides.image or (None if left_alone else service.image)


def _version(image: str) -> str:
    """The tag or digest, which a copy in another repository shares."""
    if digest := digest_in(image):
        return f"@{digest}"
    return image.removeprefix(repository_of(image)) or ":latest"


def _under_way(images: dict[Member, str], sites: Sites) -> str | None:
    for member in chosen(images):
        if release := sites[member].journal.read().active:
            written, _, digest = (release.request.overrides.image or "").partition("@")
            if written == images[member]:
                return digest or None
    return None


def _resolve(member: Member, image: str, sites: Sites) -> str | None:
    with suppress(Denied, Refused):
        if found := sites[member].google.images.resolve(image):
            return digest_in(found.reference)
    return None

"""The Python API: what the commands do, for one service."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rampway.plan import model
from rampway.plan.render import as_lines, as_markdown
from rampway.rollout.record import Phase, Release
from rampway.spec.bundle import Bundle, load_bundle, load_spec
from rampway.spec.overrides import overriding
from rampway.steps import steer
from rampway.steps.opening import begin, prepare
from rampway.steps.planning import plan_release
from rampway.steps.rollback import rollback
from rampway.steps.site import Site, open_site
from rampway.steps.status import Status, status

if TYPE_CHECKING:
    from google.auth.credentials import Credentials


@dataclass(frozen=True)
class Plan:
    """What a release would change."""

    changes: tuple[model.Change, ...]
    warnings: tuple[str, ...]
    checksum: str
    text: str = field(repr=False)
    markdown: str = field(repr=False)


@dataclass(frozen=True)
class Result:
    """How a release ended, or what it waits for."""

    phase: Phase | Literal["unchanged"]
    reason: str
    status: Status = field(repr=False)

    @property
    def ok(self) -> bool:
        """The spec serves, and no domain has failed."""
        broken = any(domain.state == "failed" for domain in self.status.domains)
        return self.phase in ("promoted", "unchanged") and not broken


class Pipeline:
    """One service of a spec. Each call reads the spec anew.

    Bad input raises `Refused`, with nothing changed; work that cannot be finished raises `Failed`.
    A rejected candidate is no error: it is a `Result` that is not `ok`.
    """

    def __init__(
        self,
        spec: str | os.PathLike[str] = "rampway.yaml",
        *,
        environment: str | None = None,
        region: str | None = None,
        credentials: "Credentials | None" = None,
        by: str = "the Python API",
    ) -> None:
        self._choice = Path(spec).absolute(), environment, region
        self._credentials, self._by = credentials, by

    def plan(self, *, image: str | None = None, env: Mapping[str, str] | None = None) -> Plan:
        """Compare the spec with what is live. Writes nothing."""
        bundle, request = load_bundle(*self._choice), self._request(image, env, None)
        plan = plan_release(self._site(bundle), bundle, request, for_real=False)
        return Plan(
            changes=tuple(plan.changes),
            warnings=tuple(plan.warnings),
            checksum=plan.checksum,
            text="\n".join(as_lines(plan)),
            markdown=as_markdown(plan),
        )

    def release(
        self,
        *,
        image: str | None = None,
        env: Mapping[str, str] | None = None,
        checksum: str | None = None,
    ) -> Result:
        """Release, or resume the same request, until it ends or waits for a person."""
        bundle, request = load_bundle(*self._choice), self._request(image, env, checksum)
        site = self._site(bundle)
        found = prepare(site, bundle, request)
        if isinstance(found, model.Plan) and not found.changes:
            begin(site, bundle, request, found)
            return _result(site, None)
        return _result(site, _run(site, bundle, request, found))

    def approve(self, *, checksum: str | None = None) -> Result:
        """Let a waiting release go on, and stay with it unless a Prefect run carries it."""
        site = self._site()
        release = steer.approve(site, by=self._by, checksum=checksum)
        if release.run_id:
            return _result(site, release)
        return _result(site, _run(site, release.bundle, release.request, release))

    def rollback(self, *, to: str | None = None) -> Status:
        """Undo the running or the last release, or go back to a named release or revision."""
        site = self._site()
        rollback(site, to=to, reason=f"Rolled back by {self._by}.")
        return status(site)

    def status(self) -> Status:
        return status(self._site())

    def _site(self, bundle: Bundle | None = None) -> Site:
        spec = (bundle or load_spec(*self._choice)).spec
        return open_site(spec, credentials=self._credentials)

    def _request(
        self, image: str | None, env: Mapping[str, str] | None, checksum: str | None
    ) -> model.Request:
        overrides = overriding(image=image, env=dict(env or {}))
        return model.Request(overrides=overrides, checksum=checksum, by=self._by)


def _run(
    site: Site, bundle: Bundle, request: model.Request, found: model.Plan | Release
) -> Release | None:
    from rampway.flows.server import prefect_api

    with prefect_api():
        from rampway.flows.release import run_release

        return run_release(bundle, request, site=site, found=found)


def _result(site: Site, release: Release | None) -> Result:
    now = status(site)
    if release is None:
        return Result("unchanged", "What serves matches the spec.", now)
    return Result(release.phase, release.hold.reason if release.hold else release.reason, now)

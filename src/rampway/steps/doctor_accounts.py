"""The other identities in a release: what the services, the build and the probes run as.

Google tells only the caller what it may do, so their roles are read from policies.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from rampway.plan.espv2 import default_account
from rampway.plan.fields import Json
from rampway.plan.wanted import secrets_named
from rampway.spec.service import RunService
from rampway.steps.doctor_findings import (
    Finding,
    State,
    create_account,
    gcloud,
    grant_on_account,
    grant_on_project,
    if_allowed,
)
from rampway.steps.doctor_roles import parts
from rampway.steps.image import build_spec, source_bucket
from rampway.steps.secrets import ACCESSOR
from rampway.steps.site import Site

_BUILDERS = "editor cloudbuild.builds.builder run.builder"
# Each role that an account may need, with the others that include it.
_ALSO = {
    ACCESSOR: "secretmanager.admin",
    "roles/artifactregistry.writer": f"{_BUILDERS} artifactregistry.admin "
    "artifactregistry.repoAdmin artifactregistry.createOnPushWriter",
    "roles/logging.logWriter": f"{_BUILDERS} logging.admin",
    "roles/storage.objectViewer": f"{_BUILDERS} storage.admin storage.objectAdmin "
    "storage.objectUser storage.legacyObjectReader",
    "roles/run.invoker": "editor run.admin run.developer run.servicesInvoker",
}
BUILD_ROLES = (
    "roles/artifactregistry.writer",
    "roles/logging.logWriter",
    "roles/storage.objectViewer",
)
_MINTER = "roles/iam.serviceAccountOpenIdTokenCreator"
_CROWDS = ("group:", "domain:", "principalSet:", "allUsers", "allAuthenticatedUsers")


@dataclass(frozen=True)
class _Need:
    role: str
    purpose: str
    project: str
    command: str
    narrower: Callable[[], Json] = dict
    """The policy of the one resource on which the role would also do."""


def check_runtime(site: Site, member: str) -> Iterator[Finding]:
    spec, google = site.spec, site.google
    for name, part in parts(spec).items():
        live = (google.run.service(name) or {}).get("template", {}).get("serviceAccount")
        account = part.service_account or live
        if not account and part is spec.gateway:
            # A release creates this one, but cannot give it access to secrets.
            account = default_account(name, spec.project)
            if not any(secrets_named(part)):
                continue
        account = account or _compute_account(site)
        yield from _usable(site, "accounts", account, member, f"{name} runs as")
        yield from _holds(site, "accounts", account, list(_secret_needs(site, part, account)))


def check_build(site: Site, member: str) -> Iterator[Finding]:
    spec, inspection, build = site.spec, site.google.inspection, build_spec(site.spec)
    if spec.gateway is None:
        return
    account = (
        build.service_account
        or if_allowed(lambda: inspection.default_build_account(build.location or spec.region))
        or _compute_account(site)
    )
    # Google owns the old default account, and nobody needs a role to build as it.
    if not account.endswith("@cloudbuild.gserviceaccount.com"):
        yield from _usable(site, "build", account, member, "The gateway is built as")
    uses: list[tuple[str, Callable[[], Json]]] = [
        ("push the gateway's image", partial(inspection.repository_policy, build.repository)),
        ("write the build's log", dict),
        ("read the build's source", partial(inspection.bucket_policy, source_bucket(spec))),
    ]
    needs = [
        _on_project(site, account, role, *use) for role, use in zip(BUILD_ROLES, uses, strict=True)
    ]
    yield from _holds(site, "build", account, needs)


def check_probes(site: Site, member: str) -> Iterator[Finding]:
    spec, google, account = site.spec, site.google, site.spec.rollout.probe_account
    if spec.rollout.probes == () and not spec.rollout.checks:
        return
    if google.inspection.own_id_token():
        yield Finding("probes", "ok", "These credentials make their own ID tokens.")
        return
    # A first release is probed before it is made public.
    if not account and all("allUsers" in _invokers(site, name) for name in parts(spec)):
        yield Finding("probes", "ok", "The service is public, so probes need no ID token.")
        return
    named, account = account, account or default_account("rampway-probe", spec.project)
    exists = if_allowed(lambda: google.accounts.exists(account)) is not False
    commands = () if exists else create_account(account)
    if not (exists and if_allowed(lambda: google.inspection.may_mint_for(account))):
        commands += (grant_on_account(account, member, _MINTER, spec.project),)
    need = _on_project(
        site,
        account,
        "roles/run.invoker",
        "call the services",
        lambda: _invoked_by(set.intersection(*(_invokers(site, name) for name in parts(spec)))),
    )
    if not named:
        text = (
            "These credentials cannot make the ID tokens that probes need. "
            f"Set rollout.probe_account to {account}."
        )
        enable = gcloud("services", "enable", "iamcredentials.googleapis.com", project=spec.project)
        yield Finding("probes", "problem", text, (enable, *commands, need.command))
        return
    if commands:
        yield Finding("probes", "problem", f"The caller cannot probe as {account}.", commands)
    yield from _holds(site, "probes", account, [need])


def _invokers(site: Site, name: str) -> set[str]:
    return site.google.run.invokers(name) if site.google.run.service(name) else set()


def _invoked_by(members: set[str]) -> Json:
    return {"bindings": [{"role": "roles/run.invoker", "members": sorted(members)}]}


def _compute_account(site: Site) -> str:
    return f"{site.google.projects.number()}-compute@developer.gserviceaccount.com"


def _usable(site: Site, check: str, account: str, member: str, use: str) -> Iterator[Finding]:
    accounts = site.google.accounts
    if accounts.may_act_as(account):
        yield Finding(check, "ok", f"{use} {account}, which the caller may act as.")
        return
    grant = grant_on_account(account, member, "roles/iam.serviceAccountUser", site.spec.project)
    if if_allowed(lambda: accounts.exists(account)) is False:
        text, create = f"{use} {account}, which does not exist.", create_account(account)
        if create:
            yield Finding(check, "problem", text, (*create, grant))
        else:
            yield Finding(check, "problem", f"{text} Name another as service_account.")
    else:
        text = f"{use} {account}, which the caller may not act as."
        yield Finding(check, "problem", text, (grant,))


def _secret_needs(site: Site, part: RunService, account: str) -> Iterator[_Need]:
    role, member = ACCESSOR, f"serviceAccount:{account}"
    secrets = {(one.project or site.spec.project, one.name) for _, one in secrets_named(part)}
    for project, name in sorted(secrets):
        words = ("secrets", "add-iam-policy-binding", name)
        command = gcloud(*words, member=member, role=role, project=project)
        policy = partial(site.google.inspection.secret_policy, project, name)
        yield _Need(role, f"read the secret {name}", project, command, policy)


def _on_project(
    site: Site, account: str, role: str, purpose: str, narrower: Callable[[], Json]
) -> _Need:
    command = grant_on_project(site.spec.project, f"serviceAccount:{account}", role)
    return _Need(role, purpose, site.spec.project, command, narrower)


def _holds(site: Site, check: str, account: str, needs: list[_Need]) -> Iterator[Finding]:
    projects = {
        project: if_allowed(partial(site.google.inspection.project_policy, project))
        for project in {need.project for need in needs}
    }
    for need in needs:
        state = _state_in([projects[need.project], if_allowed(need.narrower)], account, need.role)
        if state == "ok":
            yield Finding(check, state, f"{account} may {need.purpose}.")
        else:
            gives = "No policy gives" if state == "problem" else "No readable policy plainly gives"
            text = f"{gives} {account} a role to {need.purpose}."
            yield Finding(check, state, text, (need.command,))


def _state_in(policies: list[Json | None], account: str, role: str) -> State:
    """A group, a custom role, a condition or a policy that is closed to us leaves it open."""
    enough = {role, "roles/owner", *(f"roles/{name}" for name in _ALSO[role].split())}
    is_open = None in policies
    for binding in (one for policy in policies for one in (policy or {}).get("bindings", [])):
        members, suffices = binding.get("members", []), binding.get("role") in enough
        named = f"serviceAccount:{account}" in members
        if named and suffices and not binding.get("condition"):
            return "ok"
        is_open |= named and (suffices or not binding.get("role", "").startswith("roles/"))
        is_open |= suffices and any(one.startswith(_CROWDS) for one in members)
    return "unknown" if is_open else "problem"

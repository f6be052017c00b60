"""The roles that every release and rollback of a spec needs, not only its next plan."""

from collections.abc import Iterable, Iterator

from rampway.plan.espv2 import default_account
from rampway.plan.wanted import images_named, secrets_named
from rampway.spec.model import Spec
from rampway.spec.service import RunService
from rampway.steps import preflight
from rampway.steps.doctor_findings import Finding, grant_on_project, if_allowed
from rampway.steps.image import build_spec, source_bucket
from rampway.steps.site import Site

# A plan checks only writes, since a read that fails names its own role.
_ROLES = {
    "run.operations.get": "roles/run.developer",
    "run.routes.invoke": "roles/run.developer",
    "logging.logEntries.list": "roles/logging.viewer",
    "secretmanager.versions.get": "roles/secretmanager.viewer",
    "artifactregistry.repositories.downloadArtifacts": "roles/artifactregistry.reader",
    "storage.buckets.list": "roles/storage.admin",
    "pubsub.subscriptions.consume": "roles/pubsub.subscriber",
    **preflight.ROLES,
}
_INCLUDED_IN = {
    "roles/run.developer": "roles/run.admin",
    "roles/servicemanagement.configEditor": "roles/servicemanagement.admin",
    "roles/artifactregistry.reader": "roles/artifactregistry.admin",
    "roles/storage.objectAdmin": "roles/storage.admin",
}
_ON_ONE_RESOURCE = preflight.MAYBE_GRANTED_ELSEWHERE | {
    "pubsub.subscriptions.consume",
    "secretmanager.versions.get",
    "artifactregistry.repositories.downloadArtifacts",
}
_ON_SERVICES = {"run.services.update", "run.services.setIamPolicy", "run.routes.invoke"}


def roles_needed(spec: Spec) -> list[str]:
    """On a project that has never seen this spec."""
    return _fewest(_ROLES[permission] for permission in _permissions(spec))


def parts(spec: Spec) -> dict[str, RunService]:
    """The spec's Cloud Run services, by name."""
    gateway = {spec.front_name: spec.gateway} if spec.gateway else {}
    return {spec.service.name: spec.service, **gateway}


def check_roles(site: Site, member: str) -> Iterator[Finding]:
    spec, google = site.spec, site.google
    missing = google.projects.missing_permissions(_permissions(spec))
    if missing:
        missing -= set(_no_longer_needed(site))
    for permission in missing & _ON_SERVICES:
        if all(_holds_on_service(site, name, permission) for name in parts(spec)):
            missing.remove(permission)
    if not missing:
        yield Finding("roles", "ok", "The caller holds every permission that releases need.")
    roles = _fewest(_ROLES[permission] for permission in missing)
    for role in roles:
        lacking = {p for p in missing if role in (_ROLES[p], _INCLUDED_IN.get(_ROLES[p]))}
        text = f"The caller lacks {', '.join(sorted(lacking))} on {spec.project}."
        commands = (grant_on_project(spec.project, member, role),)
        if lacking <= _ON_ONE_RESOURCE:
            yield Finding("roles", "unknown", f"{text} A narrower grant may cover it.", commands)
        else:
            yield Finding("roles", "problem", text, commands)


def _permissions(spec: Spec) -> Iterator[str]:
    service = spec.service
    yield from ("run.services.create", "run.services.update", "run.operations.get")
    yield from ("run.routes.invoke", "monitoring.timeSeries.list", "logging.logEntries.list")
    # Domain mappings have permissions that Google does not list; this one comes with them.
    if spec.gateway or spec.domains or service.public or service.invokers:
        yield "run.services.setIamPolicy"
    if spec.gateway or any(f"/{spec.project}/" in image for _, image in images_named(service)):
        yield "artifactregistry.repositories.downloadArtifacts"
    secrets = [secret for part in parts(spec).values() for _, secret in secrets_named(part)]
    if any(secret.project in (None, spec.project) for secret in secrets):
        yield "secretmanager.versions.get"
    if any(domain.dns_zone and not domain.dns_project for domain in spec.domains):
        yield "dns.changes.create"
    if spec.triggers.rules:
        yield "pubsub.subscriptions.consume"
    if spec.gateway is None:
        return
    yield from (f"servicemanagement.services.{to}" for to in ("create", "update", "setIamPolicy"))
    yield from ("serviceusage.services.enable", "cloudbuild.builds.create")
    yield from ("artifactregistry.repositories.create", "storage.buckets.create")
    yield "storage.objects.create"
    if not spec.gateway.build.bucket:
        yield "storage.buckets.list"
    if not spec.gateway.service_account:
        yield from ("iam.serviceAccounts.create", "iam.serviceAccounts.actAs")


def _no_longer_needed(site: Site) -> Iterator[str]:
    """What is needed only to create something that is there already."""
    spec, google = site.spec, site.google
    if if_allowed(lambda: all(map(google.run.service, parts(spec)))):
        yield "run.services.create"
    if spec.gateway is None:
        return
    account = default_account(spec.front_name, spec.project)
    if if_allowed(lambda: google.run.service(spec.front_name) or google.accounts.exists(account)):
        yield from ("iam.serviceAccounts.create", "iam.serviceAccounts.actAs")
    if if_allowed(lambda: google.endpoints.service(spec.endpoints_name)):
        yield "servicemanagement.services.create"
        if if_allowed(lambda: not google.apis.disabled([spec.endpoints_name])):
            yield "serviceusage.services.enable"
    if if_allowed(lambda: google.repositories.exists(build_spec(spec).repository)):
        yield "artifactregistry.repositories.create"
    if if_allowed(lambda: google.storage.bucket_exists(source_bucket(spec))):
        yield "storage.buckets.create"


def _holds_on_service(site: Site, name: str, permission: str) -> bool:
    return if_allowed(lambda: site.google.run.missing_permissions(name, [permission])) == set()


def _fewest(roles: Iterable[str]) -> list[str]:
    wanted = set(roles)
    return sorted(role for role in wanted if _INCLUDED_IN.get(role) not in wanted)

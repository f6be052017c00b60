"""Whether the project's APIs and the caller's roles are enough for a plan's steps."""

from collections.abc import Iterator

from rampway.errors import Problem
from rampway.google.errors import Denied
from rampway.plan.model import Lane, Plan
from rampway.spec.model import Spec
from rampway.steps.at_once import each_at_once
from rampway.steps.image import build_spec, source_bucket
from rampway.steps.site import Site

ROLES = {
    "run.services.create": "roles/run.developer",
    "run.services.update": "roles/run.developer",
    "run.services.setIamPolicy": "roles/run.admin",
    "monitoring.timeSeries.list": "roles/monitoring.viewer",
    "iam.serviceAccounts.create": "roles/iam.serviceAccountCreator",
    "iam.serviceAccounts.actAs": "roles/iam.serviceAccountUser",
    "servicemanagement.services.create": "roles/servicemanagement.admin",
    "servicemanagement.services.update": "roles/servicemanagement.configEditor",
    "servicemanagement.services.setIamPolicy": "roles/servicemanagement.admin",
    "serviceusage.services.enable": "roles/serviceusage.serviceUsageAdmin",
    "cloudbuild.builds.create": "roles/cloudbuild.builds.editor",
    "artifactregistry.repositories.create": "roles/artifactregistry.admin",
    "storage.buckets.create": "roles/storage.admin",
    "storage.objects.create": "roles/storage.objectAdmin",
    "dns.changes.create": "roles/dns.admin",
}
MAYBE_GRANTED_ELSEWHERE = frozenset(
    {
        "servicemanagement.services.update",
        "servicemanagement.services.setIamPolicy",
        "storage.objects.create",
        "dns.changes.create",
    }
)
"""These can be granted on one service, bucket or zone, where a check of the project misses them."""

_GATEWAY_APIS = (
    *("servicemanagement", "servicecontrol", "endpoints"),
    *("cloudbuild", "artifactregistry", "iam"),
)


def apis_needed(spec: Spec) -> list[str]:
    names = ["run", "monitoring", *(_GATEWAY_APIS if spec.gateway else ())]
    if spec.service.secrets or any(volume.secret for volume in spec.service.volumes.values()):
        names.append("secretmanager")
    if any(domain.dns_zone for domain in spec.domains):
        names.append("dns")
    return [f"{name}.googleapis.com" for name in names]


def disabled_apis(site: Site) -> list[Problem]:
    try:
        found = each_at_once(site, site.google.apis.disabled, zip(apis_needed(site.spec)))
        disabled = sorted(name for names in found for name in names)
    except Denied:
        return []  # The caller may not look; a disabled API then names itself when it is called.
    project = site.spec.project
    return [
        Problem(f"{name} is disabled", f"Run `gcloud services enable {name} --project {project}`.")
        for name in disabled
    ]


def missing_permissions(site: Site, plan: Plan) -> Iterator[tuple[Problem, bool]]:
    """Each with whether it is certain."""
    google = site.google
    missing = google.projects.missing_permissions(_on_project(site, plan))
    for permission in sorted(missing):
        yield (
            _lacks(permission, f"the project {plan.project}"),
            permission not in MAYBE_GRANTED_ELSEWHERE,
        )
    for lane in plan.lanes:
        if lane.seen:
            for permission in sorted(
                google.run.missing_permissions(lane.name, _on_service(plan, lane))
            ):
                yield _lacks(permission, f"the service {lane.name}"), True
    for account in sorted(_accounts(site.spec, plan)):
        try:
            allowed = google.accounts.may_act_as(account)
        except Denied as error:
            allowed = error.api_disabled  # Then there is no telling.
        if not allowed:
            yield (
                _lacks("iam.serviceAccounts.actAs", f"{account}, or that account does not exist"),
                True,
            )


def _lacks(permission: str, where: str) -> Problem:
    return Problem(f"the caller lacks {permission} on {where}", f"Grant {ROLES[permission]}.")


def _on_service(plan: Plan, lane: Lane) -> Iterator[str]:
    if lane.is_touched:
        yield "run.services.update"
    gateway_grant = lane is plan.backend and plan.api and plan.api.grant_invoker
    if lane.grant or lane.revoke or gateway_grant:
        yield "run.services.setIamPolicy"


def _on_project(site: Site, plan: Plan) -> Iterator[str]:
    api, google, kinds = plan.api, site.google, {step.kind for step in plan.steps}
    for lane in plan.lanes:
        if lane.seen is None:
            yield from ("run.services.create", *_on_service(plan, lane))
    needs = {
        "monitoring.timeSeries.list": "canary" in kinds,
        "dns.changes.create": any(one.zone and not one.zone_project for one in plan.domains),
        "iam.serviceAccounts.create": api and api.create_account,
        "iam.serviceAccounts.actAs": api and api.create_account,
        "servicemanagement.services.create": api and api.create_service,
        "servicemanagement.services.update": "api-config" in kinds,
        "servicemanagement.services.setIamPolicy": api and api.grant_controller,
        "serviceusage.services.enable": api and api.enable,
    }
    yield from (permission for permission, needed in needs.items() if needed)
    if "gateway-image" in kinds:
        yield from ("cloudbuild.builds.create", "storage.objects.create")
        if not google.repositories.exists(build_spec(site.spec).repository):
            yield "artifactregistry.repositories.create"
        if not google.storage.bucket_exists(source_bucket(site.spec)):
            yield "storage.buckets.create"


def _accounts(spec: Spec, plan: Plan) -> set[str]:
    default = f"{plan.number}-compute@developer.gserviceaccount.com"
    templates = [
        lane.template or (lane.seen and lane.seen.template) or {}
        for lane in plan.lanes
        if lane.is_touched
    ]
    accounts = {template.get("serviceAccount") or default for template in templates}
    if plan.api and plan.api.create_account:
        accounts.discard(plan.api.account)
    if (
        any(step.kind == "gateway-image" for step in plan.steps)
        and build_spec(spec).service_account
    ):
        accounts.add(build_spec(spec).service_account or default)
    return accounts

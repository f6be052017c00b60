"""Whether a project is ready for a spec, and what would make it so. Nothing here writes."""

from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from rampway.errors import RampwayError, Refused
from rampway.google.errors import Denied, GoogleError, Unavailable
from rampway.plan.model import Request
from rampway.plan.wanted import secrets_named
from rampway.spec.bundle import Bundle
from rampway.spec.checks import check
from rampway.spec.model import Spec
from rampway.steps.doctor_accounts import check_build, check_probes, check_runtime
from rampway.steps.doctor_findings import Finding, gcloud
from rampway.steps.doctor_roles import check_roles, parts
from rampway.steps.planning import plan_release
from rampway.steps.preflight import apis_needed
from rampway.steps.site import Site, open_site

_UNNAMED = "MEMBER"
_ON_STATE = {f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")}


def examine(
    bundle: Bundle, *, member: str | None = None, sandbox: str | None = None
) -> list[Finding]:
    """In the order in which to mend them. `member` stands for the caller in the commands."""
    if problems := check(bundle):
        raise Refused(*problems)
    try:
        site = open_site(bundle.spec, sandbox=sandbox)
        caller = site.google.inspection.caller()
    except (Refused, Denied) as error:
        login = gcloud("auth", "application-default", "login")
        commands = (login,) if login in str(error) else ()
        return [Finding("credentials", "problem", str(error), commands)]
    text = f"Signed in as {caller}." if caller else "Signed in. Give --member to say as whom."
    findings = [Finding("credentials", "ok", text)]
    for name, look in _CHECKS.items():
        findings += _guarded(name, look(site, member or caller or _UNNAMED), findings)
    if not _any_problem(findings):
        findings += _plan(site, bundle)
    return list(dict.fromkeys(findings))


def apis_to_enable(spec: Spec) -> list[str]:
    """With those that a release uses only to look."""
    more = ["cloudresourcemanager", "serviceusage", "iam", "logging"]
    more += ["iamcredentials"] if spec.rollout.probe_account else []
    more += ["pubsub"] if spec.triggers.rules else []
    return sorted({*apis_needed(spec), *(f"{name}.googleapis.com" for name in more)})


def _any_problem(findings: list[Finding]) -> bool:
    return any(one.state == "problem" for one in findings)


def _guarded(name: str, looking: Iterator[Finding], earlier: list[Finding]) -> list[Finding]:
    """A check that Google refuses is most likely the echo of an earlier problem."""
    found: list[Finding] = []
    try:
        found.extend(looking)  # Keeps what came before an error.
    except Unavailable:
        raise
    except GoogleError as error:
        if _any_problem(earlier):
            found.append(Finding(name, "unknown", "Not checked in full: mend the rest first."))
        else:
            found.append(Finding(name, "unknown", str(error)))
    return found


def _apis(site: Site, member: str) -> Iterator[Finding]:
    names = apis_to_enable(site.spec)
    try:
        disabled = sorted(site.google.apis.disabled(names))
        text = f"Disabled: {', '.join(disabled)}."
    except Denied as error:
        if not error.api_disabled or "quota project" in error.message:
            raise
        disabled, text = names, "serviceusage.googleapis.com is disabled, and others may be."
    if disabled:
        command = gcloud("services", "enable", *disabled, project=site.spec.project)
        yield Finding("apis", "problem", text, (command,))
    else:
        yield Finding("apis", "ok", f"All {len(names)} are enabled.")


def _state(site: Site, member: str) -> Iterator[Finding]:
    spec = site.spec
    if not (spec.state or "").lower().startswith("gs://"):
        text = "Kept on this machine. A team, a CI job or a remote worker needs `state: gs://...`."
        yield Finding("state", "ok", text)
        return
    bucket = urlsplit(spec.state or "").netloc
    url, held = f"gs://{bucket}", site.google.inspection.held_on_bucket(bucket, _ON_STATE)
    words = ("storage", "buckets", "add-iam-policy-binding", url)
    grant = gcloud(*words, member=member, role="roles/storage.objectAdmin")
    if held is None:
        words = ("storage", "buckets", "create", url)
        create = gcloud(
            *words,
            "--uniform-bucket-level-access",
            "--public-access-prevention",
            project=spec.project,
            location=spec.region,
        )
        yield Finding("state", "problem", f"The bucket {url} does not exist.", (create, grant))
    elif lacking := sorted(_ON_STATE - held):
        text = f"The caller lacks {', '.join(lacking)} on {url}, or the name is someone else's."
        yield Finding("state", "problem", text, (grant,))
    else:
        yield Finding("state", "ok", f"The caller may keep records in {url}.")


def _secrets(site: Site, member: str) -> Iterator[Finding]:
    for secret in (one for part in parts(site.spec).values() for _, one in secrets_named(part)):
        project, name, version = secret.project or site.spec.project, secret.name, secret.version
        found = site.google.secrets.version(project, name, version)
        if found and found.state == "ENABLED":
            yield Finding("secrets", "ok", f"{secret} is enabled.")
        elif found and found.state == "DISABLED":
            words = ("secrets", "versions", "enable", found.number)
            command = gcloud(*words, secret=name, project=project)
            yield Finding("secrets", "problem", f"{secret} is disabled.", (command,))
        else:
            exists = site.google.inspection.secret_exists(project, name)
            verb = ("versions", "add") if exists else ("create",)
            # Not from standard input, which would swallow the commands pasted after this one.
            command = gcloud("secrets", *verb, name, data_file=f"{name}.secret", project=project)
            text = f"{secret} has no value. The command reads one from the file {name}.secret."
            yield Finding("secrets", "problem", text, (command,))


def _domains(site: Site, member: str) -> Iterator[Finding]:
    google = site.google
    for name in (domain.name for domain in site.spec.domains):
        if google.domains.mapping(name):
            yield Finding("domains", "ok", f"{name} is mapped already.")
        elif any(f".{name}".endswith(f".{owned}") for owned in google.domains.verified()):
            yield Finding("domains", "ok", f"The caller is a verified owner of {name}.")
        else:
            text = (
                f"{member} is no verified owner of {name}. Verify it or a parent domain; a "
                "service account must then be added as an owner in Search Console."
            )
            yield Finding("domains", "problem", text, (gcloud("domains", "verify", name),))


def _plan(site: Site, bundle: Bundle) -> Iterator[Finding]:
    """The plan reads all the rest: images, the API document, DNS zones."""
    try:
        plan = plan_release(site, bundle, Request(), for_real=False)
    except Unavailable:
        raise
    except RampwayError as error:
        yield from (Finding("plan", "problem", str(problem)) for problem in error.problems)
    else:
        yield Finding("plan", "ok", f"A plan can be made. Changes in it: {len(plan.changes)}.")


_CHECKS: dict[str, Callable[[Site, str], Iterator[Finding]]] = {
    "apis": _apis,
    "roles": check_roles,
    "state": _state,
    "secrets": _secrets,
    "accounts": check_runtime,
    "build": check_build,
    "probes": check_probes,
    "domains": _domains,
}

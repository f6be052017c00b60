"""What Cloud Run refuses at once. Fields are named in v1's spelling, whichever API was called."""

import re
from collections import Counter
from collections.abc import Iterator

from rampway.sandbox import images
from rampway.sandbox.run.shapes import LATEST, quantity, secret_references
from rampway.sandbox.wire import ApiError, Json

RESERVED_NAMESPACES = (
    "run.googleapis.com/",
    "cloud.googleapis.com/",
    "serving.knative.dev/",
    "autoscaling.knative.dev/",
)
_RESERVED_VARIABLES = ("PORT", "K_SERVICE", "K_REVISION", "K_CONFIGURATION")
_NAME = re.compile(r"[a-z]([a-z0-9-]*[a-z0-9])?")
_NAME_RULE = "only lowercase, digits, and hyphens; must begin with letter, and not end with hyphen"
# https://cloud.google.com/run/docs/configuring/services/memory-limits: up to this CPU, these GiB.
_MEMORY_BY_CPU = ((1, 0.119, 4), (2, 0.119, 8), (4, 2, 16), (6, 4, 24), (8, 4, 32))

Violations = Iterator[tuple[str, str]]


def refusal(violations: list[tuple[str, str]]) -> ApiError:
    details = {
        "@type": "type.googleapis.com/google.rpc.BadRequest",
        "fieldViolations": [{"field": field, "description": text} for field, text in violations],
    }
    message = "\n".join(f"{field}: {text}" for field, text in violations)
    return ApiError("INVALID_ARGUMENT", message, details=[details])


def check(name: str, spec: Json, *, secret_project_ids: bool) -> None:
    template = spec["template"]
    violations = [
        *_names(name, template),
        *_metadata("metadata", spec),
        *_metadata("spec.template.metadata", template),
        *_template(template),
        *_secrets(template, secret_project_ids),
        *_traffic(name, spec["traffic"]),
    ]
    if violations:
        raise refusal(violations)


def _names(name: str, template: Json) -> Violations:
    if not _NAME.fullmatch(name) or len(name) > 49:
        yield "metadata.name", f"{_NAME_RULE}; must be less than 50 characters."
    if revision := template.get("revision"):
        field = "spec.template.metadata.name"
        if not revision.startswith(f"{name}-"):
            yield field, f"The revision name must be prefixed by '{name}-'."
        if not _NAME.fullmatch(revision) or len(revision) > 63:
            yield field, f"{_NAME_RULE}; must be less than 64 characters."


def _metadata(field: str, holder: Json) -> Violations:
    for kind in ("labels", "annotations"):
        for key in holder.get(kind, {}):
            if key.startswith(RESERVED_NAMESPACES):
                yield f"{field}.{kind}", f"system {kind} are not supported in API v2: {key}"
    for key, value in holder.get("labels", {}).items():
        # Keys with a namespace follow Kubernetes' rules, not Google Cloud's.
        plain = re.fullmatch(r"[^\W\d_][\w-]{0,62}=[\w-]{0,63}", pair := f"{key}={value}")
        if "/" not in key and not (plain and pair == pair.lower()):
            yield f"{field}.labels", f"Label {pair} does not conform to Google Cloud's label rules."


def _template(template: Json) -> Violations:
    field, containers = "spec.template.spec", template["containers"]
    if sum(len(container.get("ports", ())) for container in containers) != 1:
        yield f"{field}.containers", "should contain exactly one container with an exposed port."
    timeout = re.fullmatch(r"([0-9]+)(\.[0-9]+)?s", template["timeout"])
    if not timeout or int(timeout[1]) > 3600:
        yield f"{field}.timeout_seconds", "must be a number of seconds between 0 and 3600."
    if not 0 <= template["maxInstanceRequestConcurrency"] <= 1000:
        yield f"{field}.container_concurrency", "must be a number between 0 and 1000."
    scaling = template.get("scaling", {})
    if scaling.get("minInstanceCount", 0) > scaling.get("maxInstanceCount", float("inf")):
        yield "spec.template.metadata.annotations", "minScale must not be greater than maxScale."
    volumes = {volume.get("name") for volume in template.get("volumes", ())}
    for i, container in enumerate(containers):
        yield from _container(f"{field}.containers[{i}]", container, volumes)
    if containers:
        yield from _resources(f"{field}.containers.resources", template)


def _container(field: str, container: Json, volumes: set[str]) -> Violations:
    try:
        images.parse(container.get("image", ""))
    except ApiError as error:
        yield f"{field}.image", error.message
    for variable in container.get("env", ()):
        name = variable.get("name", "")
        # Google's own sidecar sample sets PORT in the container that has no port.
        if name in _RESERVED_VARIABLES and (name != "PORT" or "ports" in container):
            yield f"{field}.env", f"The following reserved env names were provided: {name}."
        if not name or "=" in name:
            yield f"{field}.env", "A variable's name must not be empty or contain '='."
        if variable.get("value") and "valueSource" in variable:
            yield f"{field}.env", f"{name} may have only one of value and value_from."
    for port in container.get("ports", ()):
        if port["name"] not in ("http1", "h2c") or not 0 < port["containerPort"] < 65536:
            yield f"{field}.ports", "must be named http1 or h2c, and be between 1 and 65535."
    for mount in container.get("volumeMounts", ()):
        if mount.get("name") not in volumes:
            yield f"{field}.volume_mounts", f"Volume '{mount.get('name')}' is not defined."


def _resources(field: str, template: Json) -> Violations:
    limits = [container["resources"]["limits"] for container in template["containers"]]
    cpus = [quantity(limit["cpu"]) for limit in limits]
    memory = [quantity(limit["memory"]) / 2**30 for limit in limits]
    if not all(cpus) or not all(memory):
        yield f"{field}.limits", "cpu and memory must be quantities, such as 1 and 512Mi."
        return
    if any("nvidia.com/gpu" in limit for limit in limits):
        return  # Each type of GPU has limits of its own.
    if not all(0.08 <= cpu <= 1 or cpu in (2, 4, 6, 8) for cpu in cpus):
        yield f"{field}.limits.cpu", "Must be equal to one of [.08-1], 1.0, 2.0, 4.0, 6.0, 8.0"
        return
    least, most = next((low, high) for cpu, low, high in _MEMORY_BY_CPU if cpus[0] <= cpu)
    if len(cpus) == 1 and not least <= memory[0] <= most:
        yield f"{field}.limits.memory", f"For {cpus[0]:g} CPU, must be {least}Gi to {most}Gi."
    if sum(cpus) < 1 and template["maxInstanceRequestConcurrency"] > 1:
        yield f"{field}.limits.cpu", "Total cpu < 1 is not supported with concurrency > 1."


def _secrets(template: Json, project_ids: bool) -> Violations:
    project = "[a-z0-9-]+" if project_ids else "[0-9]+"
    for field, secret, _ in secret_references(template):
        if not re.fullmatch(rf"(projects/{project}/secrets/)?[\w-]{{1,255}}", secret, re.ASCII):
            yield f"{field}.name", f"'{secret}' is not NAME or projects/NUMBER/secrets/NAME."


def _traffic(name: str, traffic: list[Json]) -> Violations:
    percents = [target.get("percent", 0) for target in traffic]
    if sum(percents) != 100 or min(percents) < 0:
        yield "spec.traffic.percent", f"Traffic percentages add to {sum(percents)}, should be 100."
    tags = Counter(target.get("tag") for target in traffic)
    for i, target in enumerate(traffic):
        field, revision = f"spec.traffic.revision_name[{i}]", target.get("revision", "")
        if target["type"] == LATEST and revision:
            yield field, "A target of the latest revision must not name a revision."
        if target["type"] != LATEST and not revision.startswith(f"{name}-"):
            expected = f"Expected a revision prefixed with '{name}-'."
            yield field, f"Revision target '{revision}' invalid. {expected}"
        if tag := target.get("tag"):
            field = f"spec.traffic.tag[{i}]"
            if not _NAME.fullmatch(tag) or len(tag) < 3 or tags[tag] > 1:
                yield field, f"must be unique and at least 3 characters; {_NAME_RULE}."
            if len(tag) + len(name) > 46:
                yield field, "Combined traffic tag and service name cannot exceed 46 characters."

"""What edits to a template imply for its other fields."""

from rampway.plan.fields import CONTAINERS, MAIN, Fields, Path, in_container
from rampway.plan.meaning import is_default_probe
from rampway.plan.wanted import SERVICE_PATHS


def removed_containers(edits: Fields) -> set[Path]:
    return {p[:3] for p, image in edits.items() if in_container(p) == ("image",) and image is None}


def completed(fields: Fields, base: Fields, edits: Fields) -> Fields:
    """With what Cloud Run would otherwise get wrong about the edits."""
    main, port = (*CONTAINERS, MAIN), SERVICE_PATHS["port"]
    more: Fields = {}
    for path in (path for path, value in edits.items() if value is not None):
        container = path[:3]
        had_resources = any(old[:4] == (*container, "resources") for old in base)
        if in_container(path)[:1] == ("resources",) and not had_resources:
            # With `resources` but no `cpuIdle`, the CPU is always allocated, and billed.
            more[*container, "resources", "cpuIdle"] = True
        if in_container(path) and (container != main or in_container(path)[0] == "ports"):
            more[port] = 8080
    fields = fields | {
        path: value for path, value in more.items() if path not in fields and path not in edits
    }
    if port not in fields and port in edits:
        fields[port] = 8080
    probe = (*main, "startupProbe")
    if port in edits and probe not in edits and is_default_probe(fields.get(probe)):
        del fields[probe]  # It names the old port.
    return fields

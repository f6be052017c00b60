"""Faults that show only once a spec is laid over the live service."""

from collections.abc import Iterator

from rampway.plan.fields import CONTAINERS, MAIN, Fields, in_container
from rampway.plan.written import field_name
from rampway.spec.checks import Finding


def loose_ends(template: Fields) -> Iterator[Finding]:
    """Names in the next template that stand for nothing."""
    keys = dict.fromkeys(path[2] for path in template if in_container(path))
    names = {*keys, template.get((*CONTAINERS, MAIN, "name"))} - {MAIN}
    for key in keys:
        if key != MAIN and (*CONTAINERS, key, "image") not in template:
            yield f"sidecars.{key}", "this sidecar has no image", "Give it one."
    for path, value in template.items():
        inner = in_container(path)
        if inner[:1] == ("volumeMounts",) and len(inner) == 2:
            if ("template", "volumes", value.get("name")) not in template:
                cause = f"there is no volume {value.get('name')}"
                yield field_name(path, value), cause, "Add it to volumes, or remove this mount."
        elif inner == ("dependsOn",):
            for name in sorted(set(map(str, value)) - names):
                cure = "Name a sidecar, or the main container by its container_name."
                yield field_name(path, value), f"there is no container {name}", cure

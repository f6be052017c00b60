"""Flags that override a spec's service for one release or revision."""

from collections.abc import Iterable
from typing import Any

from rampway.cli.options import pairs
from rampway.errors import Problem, Refused
from rampway.spec.overrides import overriding
from rampway.spec.service import RunService

_SETTABLE = (
    *("cpu", "memory", "cpu_always", "cpu_boost", "concurrency", "timeout", "port", "h2c"),
    *("min_instances", "max_instances", "service_account", "command", "args", "gpu"),
)


def overrides(
    image: str | None, env: Iterable[str], secret: Iterable[str] = (), set_: Iterable[str] = ()
) -> RunService:
    fields: dict[str, Any] = pairs("--set", set_)
    if unknown := sorted(fields.keys() - set(_SETTABLE)):
        cure = f"Use one of: {', '.join(_SETTABLE)}."
        raise Refused(Problem(f"{unknown[0]} cannot be overridden", cure, field="--set"))
    fields |= {"image": image, "env": pairs("--env", env), "secrets": pairs("--secret", secret)}
    return overriding(**fields)

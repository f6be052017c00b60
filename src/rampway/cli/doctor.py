"""`doctor`."""

import re
from collections.abc import Iterator
from dataclasses import asdict

from rampway.cli.options import ANYWHERE, ServiceOptions, table
from rampway.errors import Problem, Refused
from rampway.spec.bundle import load_bundle
from rampway.steps.doctor import examine
from rampway.steps.doctor_findings import Finding, State

_MEMBER = re.compile(r"(user|serviceAccount|group|principal|principalSet):\S+")
_HEADINGS: dict[State, str] = {
    "problem": "Have an owner of the project run these. Grants take a few minutes to apply.",
    "unknown": "Run these only if the role is not granted in some other way.",
}


def doctor(*, member: str | None = None, options: ServiceOptions = ANYWHERE) -> int:
    """Check credentials, APIs and roles, and print the commands that fix them. Writes nothing.

    Parameters
    ----------
    member: Who you are, such as user:EMAIL, if the credentials do not tell.
    """
    if member is not None and not _MEMBER.fullmatch(member):
        cure = "Write user:EMAIL, serviceAccount:EMAIL or principalSet://..."
        raise Refused(Problem(f"{member!r} is not a member of a policy", cure, field="--member"))
    findings = examine(load_bundle(*options.choice), member=member)
    ready = all(one.state != "problem" for one in findings)
    document = {
        "ready": ready,
        "findings": [asdict(one) for one in findings],
        "commands": _commands(findings, "problem"),
    }
    verdict = "No problem found." if ready else "Not ready. Mend the problems, then run this again."
    options.show(document, [*_lines(findings), "", verdict])
    return 0 if ready else Refused.exit_code


def _lines(findings: list[Finding]) -> Iterator[str]:
    yield from table((one.state, one.check, " ".join(one.text.split())) for one in findings)
    for state, heading in _HEADINGS.items():
        if commands := _commands(findings, state):
            yield from ("", f"# {heading}", *commands)


def _commands(findings: list[Finding], state: State) -> list[str]:
    return list(dict.fromkeys(c for one in findings if one.state == state for c in one.commands))

"""What `doctor` finds, and the gcloud commands that mend it."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from rampway.google.errors import Denied

T = TypeVar("T")

State = Literal["ok", "problem", "unknown"]


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    text: str
    commands: tuple[str, ...] = ()


def gcloud(*words: str, **flags: str) -> str:
    given = (f"--{name.replace('_', '-')}={value}" for name, value in flags.items())
    return shlex.join(["gcloud", *words, *given])


def grant_on_project(project: str, member: str, role: str) -> str:
    # Without --condition, gcloud asks a question if the policy has conditions.
    return gcloud(
        "projects", "add-iam-policy-binding", project, member=member, role=role, condition="None"
    )


def grant_on_account(account: str, member: str, role: str, project: str) -> str:
    """`project` is the account's, unless its address names another."""
    words = ("iam", "service-accounts", "add-iam-policy-binding", account)
    return gcloud(*words, member=member, role=role, project=_home_of(account) or project)


def create_account(account: str) -> tuple[str, ...]:
    """No command makes the accounts that Google provides."""
    name, project = account.partition("@")[0], _home_of(account)
    return (gcloud("iam", "service-accounts", "create", name, project=project),) if project else ()


def _home_of(account: str) -> str:
    return account.partition("@")[2].rpartition(".iam.gserviceaccount.com")[0]


def if_allowed(read: Callable[[], T]) -> T | None:
    """None if the caller may not look, which another finding then explains."""
    try:
        return read()
    except Denied:
        return None

"""Which config of an Endpoints service is rolled out."""

from rampway.clock import wait_for
from rampway.errors import Problem, Transient
from rampway.google import Google
from rampway.google.errors import GoogleError

_RECENT = 10
_UNDER_WAY = ("PENDING", "IN_PROGRESS")


def active_config(google: Google, name: str) -> str | None:
    for rollout in google.endpoints.rollouts(name, _RECENT):
        if rollout.status == "SUCCESS":
            return max(rollout.percentages, key=rollout.percentages.__getitem__, default=None)
    return None


def roll_out(google: Google, name: str, config_id: str) -> None:
    def look() -> bool | None:
        newest = next(iter(google.endpoints.rollouts(name, 1)), None)
        if newest and newest.status in _UNDER_WAY:
            return None  # Ours, or one that ours would cancel.
        return bool(
            newest and newest.status == "SUCCESS" and newest.percentages == {config_id: 100}
        )

    if wait_for(google.clock, look, what=f"the rollout of {name}", within=1800, every=5):
        return
    try:
        google.endpoints.roll_out(name, config_id)
    except GoogleError as error:
        if "CANCELLED" not in f"{error.status} {error.message}":
            raise
        raise Transient(Problem(f"another rollout of {name} cancelled ours")) from None

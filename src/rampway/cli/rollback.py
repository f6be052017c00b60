"""`rollback`. It imports as little as it can, and no Prefect."""

import sys
from dataclasses import asdict

from rampway.cli.options import ANYWHERE, ServiceOptions, user
from rampway.fleet.members import is_fleet
from rampway.spec.bundle import load_spec
from rampway.steps import rollback as rollbacks
from rampway.steps.site import open_site


def rollback(*, to: str | None = None, options: ServiceOptions = ANYWHERE) -> int:
    """Undo the running or the last release. It never asks, and waits for nothing.

    Parameters
    ----------
    to: A release from `rampway history`, or a revision of the service.
    """
    options.follow()
    if is_fleet(*options.choice):
        from rampway.cli import fleet_state

        return fleet_state.rollback(to, options)
    site = open_site(load_spec(*options.choice).spec)
    try:
        undone = rollbacks.rollback(site, to=to, reason=f"Rolled back by {user()}.")
    except KeyboardInterrupt:
        print("The rollback may be unfinished. Run the same command to go on.", file=sys.stderr)
        raise
    options.show(asdict(undone), [undone.summary, *undone.notes])
    return 0

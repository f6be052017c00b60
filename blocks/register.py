"""Register every spec under deployments/specs. Run it as `python blocks/register.py`."""

import sys
from collections import Counter
from pathlib import Path

from rampway.blocks.service import register
from rampway.errors import Problem, RampwayError, Refused
from rampway.flows.naming import named_bundles
from rampway.flows.server import running_server

SPECS = Path(__file__).parents[1] / "deployments" / "specs"


def main() -> None:
    # All are read first, so that one bad spec registers nothing.
    found = [named_bundles(path) for path in sorted(SPECS.glob("*/rampway.yaml"))]
    names = Counter(name for bundles in found for name in bundles)
    if twice := [name for name, count in names.items() if count > 1]:
        raise Refused(Problem(f"two specs are for {twice[0]}", "Make them environments of one."))
    with running_server():
        for bundles in found:
            for name, bundle in bundles.items():
                register(bundle, name)
                print(f"Registered {name}.")


if __name__ == "__main__":
    try:
        main()
    except RampwayError as error:
        sys.exit(f"error: {error}")

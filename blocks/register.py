"""Register every spec under deployments/specs. Run it as `python blocks/register.py`."""

import sys
from pathlib import Path

from rampway import RampwayError
from rampway.flows import register

SPECS = Path(__file__).parents[1] / "deployments" / "specs"

if __name__ == "__main__":
    try:
        for name in register(*sorted(SPECS.glob("*/rampway.yaml"))):
            print(f"Registered {name}.")
    except RampwayError as error:
        sys.exit(f"error: {error}")

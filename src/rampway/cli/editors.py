"""`schema` and `completion`: help for editors and shells."""

import json
from typing import Literal


def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from rampway.spec.schema import spec_schema

    print(json.dumps(spec_schema(), indent=2))


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script for a shell.

    Parameters
    ----------
    shell: The shell to write it for.
    """
    from rampway.cli.app import build

    print(build().generate_completion(prog_name="rampway", shell=shell))

"""The command line: each command parses, calls one function, and renders."""

from rampway.cli.app import main

__all__ = ["main"]

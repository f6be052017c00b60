"""An API of 5,000 operations against one of 500."""

from benchmarks import large_api
from benchmarks.large_api import LARGE, SMALL, TARGET
from benchmarks.speed.bench import Bench, Row


def large(bench: Bench) -> list[Row]:
    work, against = f"An API of {LARGE:,} operations", f"one of {SMALL}"
    seconds, megabytes = large_api.seconds, large_api.megabytes
    return [
        Row(f"{work}, CPU", seconds(LARGE), against, seconds(SMALL), TARGET),
        Row(f"{work}, memory", megabytes(LARGE), against, megabytes(SMALL), TARGET, "MB"),
    ]

"""`--help` and `validate`, against `gcloud --version`."""

from benchmarks.speed.bench import Bench, Row, command_of
from tests.support.team import Team


def startup(bench: Bench) -> list[Row]:
    team = Team(bench.sandbox, bench.folder)
    team.use_api("/orders", "/refunds")
    helped, validated, version = bench.medians(
        lambda: bench.rampway(team.folder, "--help").seconds("release"),
        lambda: bench.rampway(team.folder, "validate", "--spec", team.path).seconds("is valid"),
        lambda: command_of(bench.gcloud, "--version").seconds("Google Cloud SDK"),
    )
    return [
        Row("`--help`", helped, "`gcloud --version`", version, 1),
        Row("`validate`, with an API document", validated, "`gcloud --version`", version, 1),
    ]

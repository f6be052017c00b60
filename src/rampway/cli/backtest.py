"""`backtest`."""

from dataclasses import asdict
from pathlib import Path

from rampway.cli.options import DEFAULTS, Options
from rampway.errors import Problem, Refused
from rampway.files.text import decode, read_bytes
from rampway.gates.backtest import replay
from rampway.gates.history import read_minutes
from rampway.spec.bundle import load_spec
from rampway.spec.rollout import Rollout


def backtest(files: list[Path], /, *, options: Options = DEFAULTS) -> None:
    """Replay past counts through the error gate, with the spec's settings if there is a spec.

    Parameters
    ----------
    files: CSV with minute, candidate_requests, candidate_errors, stable_requests, stable_errors.
    """
    has_spec = options.spec != DEFAULTS.spec or options.spec.exists()
    rollout = load_spec(options.spec).spec.rollout if has_spec else Rollout()
    stages = [(stage.percent, stage.duration) for stage in rollout.stages]
    results = []
    problems: list[Problem] = []
    for file in files:
        try:
            minutes = read_minutes(_sheet(file), str(file))
        except Refused as refusal:
            problems += refusal.problems
        else:
            results.append({"file": str(file), **asdict(replay(minutes, rollout.gates, stages))})
    if problems:
        raise Refused(*problems)
    lines = ["{file}: {verdict} at minute {minute}. {explanation}".format(**one) for one in results]
    options.show({"results": results}, lines)


def _sheet(file: Path) -> str:
    raw = read_bytes(file)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Refused(Problem("This is a workbook, not CSV.", "Export it as CSV.", str(file)))
    if b"\0" not in raw and not _is_utf8(raw):
        # Excel saves CSV in the system's code page. Whichever that is, digits and names survive.
        raw = raw.decode("cp1252", "replace").encode()
    return decode(raw, str(file))


def _is_utf8(raw: bytes) -> bool:
    return raw.decode(errors="ignore").encode() == raw

"""A hundred rollouts at once, on a Prefect server with PostgreSQL and two workers."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks.speed.bench import Bench, Row
from benchmarks.speed.plans import write_specs
from tests.support.needs import missing
from tests.support.prefect_stack import Stack, free_port, until
from tests.support.team import IMAGE
from tests.support.tools import PROJECT, REGION

ROLLOUTS = 100
RUNS_A_WORKER = 3
_STAGE = 3600
_PATIENCE = 2 * 3600


def crowd(bench: Bench, rollouts: int = ROLLOUTS) -> list[Row]:
    for number in range(rollouts):
        bench.sandbox.deploy(PROJECT, REGION, f"crowd-{number}", f"{IMAGE}-{number}:v1")
    stages = {"stages": [{"percent": 50, "duration": f"{_STAGE}s"}]}
    specs = write_specs(bench.folder / "crowd", rollouts, "v2", "crowd", rollout=stages)
    (folder := bench.folder / "prefect").mkdir()
    stack = Stack(folder)
    stack.env["RAMPWAY_SANDBOX"] = bench.sandbox.url
    with ExitStack() as running:
        database, url = running.enter_context(_postgres(folder))
        running.callback(stack.stop)
        stack.env["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url
        stack.start_server()
        stack.deploy()
        stack.schedule("reconcile", active=True)
        for _ in range(2):
            words = ("prefect", "worker", "start", "--pool", "rampway", "--install-policy", "never")
            stack.spawn("worker", *words, "--limit", str(RUNS_A_WORKER))
        until(lambda: stack.deployment("release")["status"] == "READY", "the workers")
        running.enter_context(bench.measuring())
        command = stack.spawn("release", "rampway", "release", "--spec", str(specs))
        roots = [database.pid, *(process.pid for process in stack.processes)]
        peak, waiting, held = _watch(bench, stack, command, roots, rollouts)
        finished = _states(stack)["Completed"]
    if command.returncode:
        print((folder / "release.log").read_text()[-4000:], file=sys.stderr)
    work = f"{rollouts} rollouts at once"
    return [
        Row(f"{work}: all started", rollouts, "waiting at one time", waiting, 1, ""),
        Row(f"{work}: all started", rollouts, "promoted", finished, 1, ""),
        Row(f"{work}: processes held while they wait", held, "none", 0, 1, ""),
        Row(f"{work}: peak memory of all processes", peak, "2 GB", 2000, 1, "MB"),
    ]


def _watch(
    bench: Bench, stack: Stack, command: "subprocess.Popen[bytes]", roots: list[int], rollouts: int
) -> tuple[float, int, int]:
    """Peak megabytes, the most runs suspended at once, and their processes at that time."""
    peak, waiting, held, deadline = 0.0, 0, rollouts, time.monotonic() + _PATIENCE
    told = 0.0
    while command.poll() is None and time.monotonic() < deadline:
        peak = max(peak, sum(map(_megabytes, _family(roots))))
        time.sleep(0.5)
        if time.monotonic() - told < 10:
            continue
        states, told = _states(stack), time.monotonic()
        print(f"  {time.strftime('%X')} {dict(states)}, peak {peak:.0f} MB", file=sys.stderr)
        if waiting < rollouts and (waiting := max(waiting, states["Suspended"])) == rollouts:
            time.sleep(10)  # The last run's process is still ending.
            runs = {run["id"] for run in _runs(stack)}
            held = sum(_run_of(pid) in runs for pid in _family(roots))
            bench.sandbox.advance(_STAGE)
    return peak, waiting, held


def _runs(stack: Stack) -> list[dict]:
    return stack.post("/flow_runs/filter", deployments={"name": {"any_": ["release"]}})


def _states(stack: Stack) -> Counter[str]:
    return Counter(run["state_name"] for run in _runs(stack))


def _family(roots: list[int]) -> list[int]:
    family = list(roots)
    for pid in family:
        with suppress(OSError):
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                family += map(int, children.read_text().split())
    return family


def _megabytes(pid: int) -> float:
    """Its proportional set size, which counts shared pages once in a sum."""
    with suppress(OSError, IndexError):
        return (
            int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 976.6
        )
    return 0


def _run_of(pid: int) -> str:
    with suppress(OSError, IndexError):
        return Path(f"/proc/{pid}/environ").read_text().split("PREFECT__FLOW_RUN_ID=")[1][:36]
    return ""


@contextmanager
def _postgres(folder: Path) -> Iterator[tuple["subprocess.Popen[bytes]", str]]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        missing("PostgreSQL is not installed under /usr/lib/postgresql")
    # PostgreSQL does not run as root, which everyone is under `unshare -r`.
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    data, port = folder / "postgres", free_port()
    initdb = [
        *as_user,
        programs / "initdb",
        "-D",
        data,
        "-U",
        "prefect",
        "-A",
        "trust",
        "-E",
        "UTF8",
    ]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
    where = ["-h", "127.0.0.1", "-p", str(port)]
    with (folder / "postgres.log").open("w") as log:
        start = [*as_user, programs / "postgres", "-D", data, "-k", "", *where]
        process = subprocess.Popen(start, stderr=log)
    try:
        ready = [programs / "pg_isready", "-q", "-U", "prefect", *where]
        until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL")
        yield process, f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
    finally:
        process.terminate()
        process.wait()

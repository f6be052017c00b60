"""Run seeded schedules of faults, kills, second drivers, outside deploys and rollbacks.

python -m tests.survival.simulate             10,000 schedules
python -m tests.survival.simulate --seed N    replay one, and tell its story
"""

import argparse
import faulthandler
import logging
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.survival.schedule import Schedule


def replay(seed, folder):
    schedule = Schedule(seed, folder, tell=print)
    timeline = schedule.scene.timeline

    class Story(logging.Handler):
        def emit(self, record):
            who = schedule.scene.processes.index(timeline.process)
            print(f"          [{who} {timeline.process.name}] {record.getMessage()}")

    def tell_write(call):
        if call.writes and call.status is not None:
            who = schedule.scene.processes.index(timeline.process)
            print(f"          [{who}] {call.method} …{call.path[-40:]} {call.status}")

    progress = logging.getLogger("rampway.progress")
    progress.addHandler(Story())
    progress.setLevel(logging.INFO)
    schedule.scene.sandbox.observers.append(tell_write)
    try:
        schedule.play()
    finally:
        for number, process in enumerate(schedule.scene.processes):
            said = getattr(process.result, "reason", process.result)
            print(f"[{number} {process.name}] {process.error or said!r}")


def run(seeds, folder):
    """The seeds that failed, each with its error, and counts of what happened."""
    failures, seen = {}, Counter()
    for seed in seeds:
        try:
            schedule = Schedule(seed, folder)
            schedule.play()
            seen += schedule.seen + Counter({"calls checked": schedule.scene.watch.calls})
        except Exception as error:
            failures[seed] = "".join(traceback.format_exception_only(error)).strip()
            print(f"seed {seed}: {failures[seed][:300]}", flush=True)
    return failures, seen


def watched(seeds):
    """A schedule that deadlocks ends the run, with every thread's stack."""
    for seed in seeds:
        faulthandler.dump_traceback_later(120, exit=True)
        yield seed
    faulthandler.cancel_dump_traceback_later()


def run_batch(seeds):
    with tempfile.TemporaryDirectory() as folder:
        return run(watched(seeds), Path(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--jobs", type=int, help="processes; default: one for each core")
    options = parser.parse_args()
    if options.seed is not None:
        with tempfile.TemporaryDirectory() as folder:
            return replay(options.seed, Path(folder))
    seeds = range(options.first, options.first + options.count)
    batches = [seeds[start : start + 100] for start in range(0, len(seeds), 100)]
    failures, seen, began = {}, Counter(), time.monotonic()
    with ProcessPoolExecutor(options.jobs) as pool:
        for batch, (failed, counts) in zip(batches, pool.map(run_batch, batches), strict=True):
            failures |= failed
            seen += counts
            print(f"up to {batch[-1]}: {len(failures)} failed", flush=True)
    print(*(f"{count:>10,}  {what}" for what, count in seen.most_common()), sep="\n")
    took = time.monotonic() - began
    print(f"{options.count:,} schedules, {len(failures)} violations, {took:.0f} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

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
    for done, seed in enumerate(seeds, 1):
        try:
            schedule = Schedule(seed, folder)
            schedule.play()
            seen += schedule.seen + Counter({"calls checked": schedule.scene.watch.calls})
        except Exception as error:
            failures[seed] = "".join(traceback.format_exception_only(error)).strip()
            print(f"seed {seed}: {failures[seed][:300]}", flush=True)
        if done % 100 == 0:
            print(f"{done} done, {len(failures)} failed, {time.process_time():.0f} s", flush=True)
    return failures, seen


def watched(seeds):
    """A schedule that deadlocks ends the run, with every thread's stack."""
    for seed in seeds:
        faulthandler.dump_traceback_later(120, exit=True)
        yield seed
    faulthandler.cancel_dump_traceback_later()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="replay this one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.seed is not None:
            return replay(options.seed, Path(folder))
        seeds = range(options.first, options.first + options.count)
        failures, seen = run(watched(seeds), Path(folder))
    print(*(f"{count:>10,}  {what}" for what, count in seen.most_common()), sep="\n")
    print(f"{options.count:,} schedules, {len(failures)} violations, {time.process_time():.0f} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

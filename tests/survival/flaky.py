"""Release with a fifth of all API calls failing, those to the Cloud Storage store included.

python -m tests.survival.flaky [--count 100]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from rampway.sandbox.calls import Calls
from tests.survival.invariants import require
from tests.survival.picture import picture
from tests.survival.scene import TWO_STAGES, Scene
from tests.survival.schedule import failing
from tests.survival.stories import RELEASES

RATE = 0.2
HEALTHY = ("both", "backend", "first-with-api", "backend-opens", "gateway")
BAD = ("both-errors", "backend-errors", "backend-crashes", "backend-slow")


def release(name, seed, folder):
    """One run of the command, with no second try. Returns how many calls it made."""
    story = RELEASES[name]
    scene = Scene(
        story, folder, seed=seed, stages=TWO_STAGES[1:], latency=name == "backend-slow", bucket=True
    )
    before = picture(scene.watch)
    scene.box.world.part(Calls).faults.active += failing(RATE)
    ended = scene.run_release()
    require(ended.phase == story.ends, f"{ended.phase}: {ended.reason or ended.hold}")
    scene.sandbox.clear_faults()
    scene.watch.verify()
    if story.ends == "promoted":
        require(scene.changes(story.tag) == [], "the plan is not empty")
    else:
        for service, now in picture(scene.watch).items():
            was = before[service]
            same = now == was if service == "rolled out" else now["serves"] == was["serves"]
            require(same, f"{service} is {now}")
    return scene.watch.calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100)
    count, all_well = parser.parse_args().count, True
    with tempfile.TemporaryDirectory() as folder:
        for names, said in ((HEALTHY, "healthy releases finished"), (BAD, "bad ones rolled back")):
            good = calls = 0
            for seed in range(count):
                try:
                    calls += release(names[seed % len(names)], seed, Path(folder))
                    good += 1
                except Exception as error:
                    print(f"{names[seed % len(names)]}, seed {seed}: {error!r}", flush=True)
            print(f"{good} of {count} {said}, in {calls:,} calls.", flush=True)
            all_well &= good == count
    return not all_well


if __name__ == "__main__":
    sys.exit(main())

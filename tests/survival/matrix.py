"""Stop each kind of release and rollback before and after every write, and resume it.

python -m tests.survival.matrix [--only KIND]
"""

import argparse
import sys
import tempfile
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rampway.plan.model import Plan
from rampway.steps.opening import prepare
from tests.survival.invariants import require
from tests.survival.picture import picture, tally
from tests.survival.scene import Scene
from tests.survival.stories import RELEASES


@dataclass(frozen=True)
class Kind:
    story: str
    rollback: str = ""
    """The release that is rolled back: "running", "finished", or "named" for one before that."""
    has_store: bool = True


KINDS = {name: Kind(name) for name in RELEASES if name != "backend-slow"} | {
    f"rollback-{when}-{story}" + ("" if has_store else "-without-store"): Kind(
        story, when, has_store
    )
    for story, when, has_store in [
        ("backend-opens", "running", True),
        ("backend-opens", "finished", True),
        ("backend-opens", "finished", False),
        ("backend", "named", True),
        ("settings", "finished", True),
        ("gateway", "finished", True),
        ("both", "running", True),
        ("both", "running", False),
        ("both", "finished", True),
        ("both", "finished", False),
        ("both", "named", True),
    ]
}


def play(name, folder, stop=None):
    """`stop` is a write's number, and "before" or "after". Returns the end, and the writes made."""
    kind = KINDS[name]
    scene = Scene(RELEASES[kind.story], folder)
    command = _rollback(scene, kind) if kind.rollback else scene.run_release
    mishaps = {("write", *stop): "kill"} if stop else {}
    first = scene.run(command, mishaps=mishaps, has_store=kind.has_store)
    require(first.killed == bool(stop), f"there is no write {stop}, or {first.error}")
    if stop:
        _resume(scene, kind, command, by_another_machine=stop[0] % 3 == 1)
    scene.sandbox.advance(120)
    record = _caught_up(scene)
    end = picture(scene.watch), tally(scene.watch), record.release.outcome, len(record.rejected)
    require(not (record.active or record.undoing), "the record is unfinished")
    wanted = "rolled_back" if kind.rollback else scene.story.ends
    require(record.release.outcome == wanted, record.release.reason)
    scene.watch.verify()
    return end, first.counts["write"]


@cache
def undisturbed(name):
    with tempfile.TemporaryDirectory() as folder:
        return play(name, Path(folder))


def stops(name):
    return [(write, side) for write in range(undisturbed(name)[1]) for side in ("before", "after")]


def check(name, folder, stop):
    end, wanted = play(name, folder, stop)[0], undisturbed(name)[0]
    require(end == wanted, f"{name}, stopped at {stop}, ends at\n{end}\nand not at\n{wanted}")


def _rollback(scene, kind):
    first = scene.record.release.id
    if kind.rollback == "running":
        scene.release(scene.story.tag, detach=True)
    else:
        scene.promote(scene.story.tag)
    if kind.rollback == "named":
        scene.promote("v3")
    return lambda: scene.rollback(to=first if kind.rollback == "named" else None)


def _resume(scene, kind, command, *, by_another_machine):
    record = scene.record
    noted = record.undoing if kind.rollback else record.active or record.undoing
    if noted and by_another_machine:
        command = scene.carry_on
    elif not (kind.rollback or noted) and record.release and record.release.outcome != "promoted":
        return  # It had ended; the same command would be a person's second try.
    second = scene.run(command, has_store=kind.has_store)
    require(second.error is None, f"it does not resume: {second.error}")


def _caught_up(scene):
    found = prepare(scene.site(), scene.bundle, scene.request(scene.story.tag))
    record = scene.record
    promoted = record.release.outcome == "promoted"
    require(isinstance(found, Plan) and bool(found.changes) != promoted, "the plan is not as due")
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=KINDS, action="append", metavar="KIND")
    total = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().only or KINDS:
            for stop in stops(name):
                total += 1
                try:
                    check(name, Path(folder), stop)
                except Exception as error:
                    failed += 1
                    print(f"FAILED {name} {stop}:", *traceback.format_exception_only(error))
            print(f"{name}: {len(stops(name))} stops", flush=True)
    print(f"{total - failed} of {total} stops resumed to the same end.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

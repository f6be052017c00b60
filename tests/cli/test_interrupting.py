"""Ctrl-C ends `release` in the middle of a stage, and leaves the release to be resumed."""

import os
import signal
import subprocess
import sys

import pytest

from rampway.sandbox.clock import Clock


@pytest.mark.parametrize("regions", [["europe-west1"], ["europe-west1", "us-east1"]])
def test_ctrl_c_does_not_wait_for_the_stage(team, regions):
    team.promote()
    world = team.sandbox.world
    team.sandbox.control("durations", {"*": 0})
    running = Clock(1)
    running.skip(world.clock.now() - running.now())
    world.clock = running
    team.service["image"] += "b"
    team.spec["rollout"] = {"stages": [{"percent": 5, "duration": "1h"}]}
    site = team.site()
    del team.spec["region"]
    team.spec["regions"] = regions
    environment = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"}
    with subprocess.Popen(
        [sys.executable, "-m", "rampway", "release", "--spec", team.path],
        env=environment | {"RAMPWAY_SANDBOX": team.sandbox.url},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A runner that starts its jobs in the background has them ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any("At 5%" in line for line in process.stdout)
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Run the same command to go on" in said and "Traceback" not in said
    assert site.journal.read().active.phase == "canary"
    assert sorted(team.split().values()) == [5, 95]
    assert not [call for call in team.sandbox.writes() if "us-east1" in call.path]

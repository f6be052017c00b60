"""The `rampway` program as a user runs it: its own process, in a folder outside the checkout.

CI names the wheel's program in RAMPWAY_TEST_INSTALLED.
"""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = os.environ.get("RAMPWAY_TEST_INSTALLED") or Path(sys.executable).with_name("rampway")


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "tmp").mkdir()
    # PYTHONPATH carries the socket guard.
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "DO_NOT_TRACK")}
    return kept | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}


def run(settings, *words, **more):
    done = subprocess.run(
        [PROGRAM, *words],
        cwd=settings["HOME"],
        env=settings | more,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def processes_of(settings):
    mark = f"TMPDIR={settings['TMPDIR']}".encode()
    for environ in Path("/proc").glob("[0-9]*/environ"):
        try:
            if mark in environ.read_bytes():
                yield environ.parent.name
        except OSError:
            continue


def test_the_demo_tells_its_story_and_leaves_nothing_behind(settings):
    done = run(settings, "demo", "--json")

    first, good, bad = json.loads(done.stdout)["releases"]
    assert [one["phase"] for one in (first, good, bad)] == ["promoted", "promoted", "rolled_back"]
    assert first["answer"]["revision"] != good["answer"]["revision"] == bad["answer"]["revision"]
    assert ("5xx" in bad["reason"], "has 5% of the traffic" in done.stderr) == (True, True)
    assert (done.returncode, list(processes_of(settings))) == (0, [])
    assert list(Path(settings["TMPDIR"]).iterdir()) == []


def test_a_release_needs_no_server_and_no_setting(settings, sandbox):
    assert run(settings, "init").returncode == 0
    done = run(settings, "release", "--json", RAMPWAY_SANDBOX=sandbox.url)
    assert (done.returncode, json.loads(done.stdout)["phase"]) == (0, "promoted")
    assert list(processes_of(settings)) == []


@pytest.mark.parametrize("words", [["--help"], ["validate"], ["rollback"], ["plan"], ["status"]])
def test_only_a_release_loads_prefect(settings, sandbox, words):
    run(settings, "init")
    done = run(settings, *words, RAMPWAY_SANDBOX=sandbox.url, PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("rampway.errors" in loaded, "prefect" in loaded) == (True, False)


def on_a_terminal(settings, words, typed=b"", **more):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = settings | {"TERM": "xterm-256color"} | more
    with subprocess.Popen([PROGRAM, *words], cwd=settings["HOME"], env=env, **streams) as process:
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    return process.returncode, shown.decode()


def test_no_color_is_obeyed(settings):
    cyan = "\x1b[36m"
    assert cyan in on_a_terminal(settings, ["--help"])[1]
    assert cyan not in on_a_terminal(settings, ["--help"], NO_COLOR="1")[1]


def test_a_terminal_is_asked_and_no_changes_nothing(settings, sandbox):
    run(settings, "init")
    code, shown = on_a_terminal(settings, ["release"], b"n\n", RAMPWAY_SANDBOX=sandbox.url)
    assert (code, "Release this? [y/N]" in shown, sandbox.writes()) == (2, True, [])

import os
import subprocess
import sys

import pytest

from rampway.store import Conflict, StoreUnavailable, local, open_store

COUNTER = """
import sys
from rampway.store import Conflict, open_store
store, done = open_store(sys.argv[1], None), 0
while done < int(sys.argv[2]):
    now = store.read("count")
    try:
        store.write("count", b"%d" % (int(now.body) + 1) + b" " * 20000, expected=now.version)
    except Conflict:
        continue
    done += 1
    print(int(now.body) + 1, flush=True)
"""


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "state"), google=None)


def counter(store, times):
    command = [sys.executable, "-c", COUNTER, store.location, str(times)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_the_default_is_under_rampway_home_and_reading_creates_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("RAMPWAY_HOME", str(tmp_path / "home"))
    store = open_store(None, google=None)
    assert (store.location, store.shared) == (str(tmp_path / "home" / "state"), False)
    assert (store.read("a/b"), store.keys("a/"), store.delete("a")) == (None, [], None)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_files_are_private(store, tmp_path):
    store.write("a/b", b"x", expected=None)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_names_suit_windows(store, tmp_path):
    store.write("aux/A:b.", b"x", expected=None)
    assert (tmp_path / "state" / "%61ux" / "%41%3ab%2e" / "@1").read_bytes() == b"x"


def test_processes_lose_no_update(store):
    store.write("count", b"0", expected=None)
    workers = [counter(store, 40) for _ in range(3)]
    counted = [int(line) for worker in workers for line in worker.communicate()[0].split()]
    assert sorted(counted) == list(range(1, 121))


def test_a_killed_writer_leaves_a_whole_record(store, tmp_path):
    store.write("count", b"0", expected=None)
    for _ in range(3):
        with counter(store, 10**9) as worker:
            first = worker.stdout.readline()
            worker.kill()
            confirmed = int((first + worker.stdout.read()).split()[-1])
        found = store.read("count")
        assert int(found.body) - confirmed in (0, 1)
        assert found.body.endswith(b" " * 20000)
    store.write("count", b"0", expected=found.version)
    assert len(list((tmp_path / "state" / "count").iterdir())) == 1


@pytest.mark.parametrize("frozen_before", ["_draft", "_link"])
@pytest.mark.parametrize("overtaken_by", [1, 3])
def test_a_frozen_writer_blocks_nobody_and_loses(store, monkeypatch, frozen_before, overtaken_by):
    version = store.write("a", b"start", expected=None)
    step = getattr(local, frozen_before)

    def freeze(*arguments):
        monkeypatch.undo()
        for _ in range(overtaken_by):
            store.write("a", b"other", expected=store.read("a").version)
        return step(*arguments)

    monkeypatch.setattr(local, frozen_before, freeze)
    with pytest.raises(Conflict):
        store.write("a", b"late", expected=version)
    assert store.read("a").body == b"other"


def test_a_file_in_place_of_the_folder(store, tmp_path):
    (tmp_path / "state").write_text("")
    with pytest.raises(StoreUnavailable, match="RAMPWAY_HOME"):
        store.write("a", b"x", expected=None)

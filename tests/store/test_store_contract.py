"""What both stores promise."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rampway.errors import Refused
from rampway.google import connect
from rampway.store import Conflict, Stored, open_store


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path):
    if request.param == "folder":
        return open_store(str(tmp_path / "state"), google=None)
    google = connect("acme-prod", "europe-west1", sandbox=request.getfixturevalue("sandbox").url)
    google.storage.create_bucket("releases")
    google.storage.write("releases", "team-2/other", b"not ours")
    return open_store("gs://releases/team/", lambda: google)


def test_compare_and_swap(store):
    assert store.read("a/b") is None
    first = store.write("a/b", b"one", expected=None)
    assert store.read("a/b") == Stored(b"one", first)
    second = store.write("a/b", b"\x00\r\n\xff", expected=first)
    for stale in (None, first, "nonsense"):
        with pytest.raises(Conflict):
            store.write("a/b", b"lost", expected=stale)
    assert store.read("a/b") == Stored(b"\x00\r\n\xff", second)


def test_an_empty_record_is_not_a_missing_one(store):
    version = store.write("a", b"", expected=None)
    assert store.read("a") == Stored(b"", version)


def test_a_version_does_not_return_after_a_deletion(store):
    old = store.write("a", b"same", expected=None)
    for _ in range(2):
        store.delete("a")
    assert (store.read("a"), store.keys("")) == (None, [])
    with pytest.raises(Conflict):
        store.write("a", b"late", expected=old)
    assert store.write("a", b"same", expected=None) != old


def test_keys(store):
    assert store.keys("") == store.keys("a/") == []
    keys = ["a", "a/@1", "a/B", "a/b", "a/b/2026-01-01T10:00:00Z", "ab", "aux/é %41?."]
    for key in reversed(keys):
        store.write(key, key.encode(), expected=None)
    for prefix in ("", "a/", "a/b", "au", "z/"):
        assert store.keys(prefix) == [key for key in keys if key.startswith(prefix)]
    assert [store.read(key).body.decode() for key in keys] == keys


@pytest.mark.parametrize("key", ["", "/a", "a//b", "../a"])
def test_what_is_no_key(store, key):
    with pytest.raises(ValueError, match="not a store key"):
        store.write(key, b"x", expected=None)


def test_one_of_many_racing_writers_wins(store):
    version = store.write("a", b"start", expected=None)

    def race(number):
        body = b"%d" % number
        try:
            return Stored(body, store.write("a", body, expected=version))
        except Conflict:
            return None

    with ThreadPoolExecutor(6) as pool:
        winners = [stored for stored in pool.map(race, range(6)) if stored]
    assert winners == [store.read("a")]


@pytest.mark.parametrize("state", ["s3://bucket/a", "gs://", "gs://Bucket", "gs:/bucket"])
def test_what_is_no_location(state):
    with pytest.raises(Refused, match="gs://BUCKET/PREFIX"):
        open_store(state, google=None)

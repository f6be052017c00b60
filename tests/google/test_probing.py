import gzip

import pytest

from rampway.google.errors import NoToken, Unavailable
from rampway.google.prober import MAX_BODY

URL = "https://orders-1.europe-west1.run.app"
TAGGED = "https://next---orders-1.europe-west1.run.app"


def test_the_token_is_reused_until_it_grows_old(google, replay):
    for token in ("first", None, "second"):
        if token:
            replay.reply({"token": token})
        replay.reply(b"ok")
    google.prober.get(URL, audience=URL)
    google.prober.get(f"{TAGGED}/a?b=c", audience=URL, headers={"host": "other", "X-Mine": "1"})
    replay.now += 3000
    google.prober.get(URL, audience=URL)
    probes = [asked for asked in replay.asked if asked.method == "GET"]
    sent = [probe.headers["X-Serverless-Authorization"] for probe in probes]
    assert sent == ["Bearer first", "Bearer first", "Bearer second"]
    tagged = probes[1]
    assert (f"https://{tagged.headers['Host']}", tagged.path) == (TAGGED, "/a")
    assert tagged.query == {"b": ["c"]}
    assert (tagged.headers["User-Agent"], tagged.headers["X-Mine"]) == ("rampway-probe", "1")


@pytest.mark.parametrize(
    ("url", "audience"),
    [
        (URL.replace("https", "http"), URL),
        (f"{URL}.example.com/", URL),
        (f"{URL}@example.com/", URL),
        (f"{URL}:8443/", URL),
        (URL.replace("orders", "my-orders"), URL),
        ("https://api.example.com", "https://api.example.com"),
    ],
)
def test_a_token_goes_only_to_its_own_service(google, replay, url, audience):
    with pytest.raises(NoToken, match="is not sent"):
        google.prober.get(url, audience=audience)
    assert replay.asked == []


def test_a_login_that_mints_no_token_impersonates_the_account(google, replay):
    replay.fail(403)
    replay.reply({"token": "borrowed"})
    replay.reply(b"ok")
    google.prober.get(URL, audience=URL, account="probe@acme.example")
    _, minting, probe = replay.asked
    assert minting.path == "/v1/projects/-/serviceAccounts/probe@acme.example:generateIdToken"
    assert minting.json["audience"] == URL
    assert probe.headers["X-Serverless-Authorization"] == "Bearer borrowed"


@pytest.mark.parametrize("account", [None, "probe@acme.example"])
def test_no_token_names_the_role(google, replay, account):
    replay.fail(403, times=2)
    with pytest.raises(NoToken, match="OpenIdTokenCreator"):
        google.prober.get(URL, audience=URL, account=account)


@pytest.mark.parametrize("status", [302, 401, 503])
def test_any_status_is_a_reply_and_leads_to_no_second_request(google, replay, status):
    replay.reply(b"said", status, {"Location": "/elsewhere"})
    reply = google.prober.get(URL, audience=None)
    assert (reply.status, reply.body, reply.headers["location"]) == (status, b"said", "/elsewhere")
    (asked,) = replay.asked
    assert "X-Serverless-Authorization" not in asked.headers


def test_a_long_body_is_cut_after_unpacking(google, replay):
    replay.reply(gzip.compress(b"x" * 10 * MAX_BODY), headers={"Content-Encoding": "gzip"})
    assert google.prober.get(URL, audience=None).body == b"x" * MAX_BODY


def test_a_dropped_probe_is_not_retried(google, replay):
    replay.drop()
    with pytest.raises(Unavailable, match="could not reach"):
        google.prober.get(URL, audience=None)
    assert len(replay.asked) == 1


def test_a_header_that_cannot_be_sent_is_named_but_not_shown(google, replay):
    for value in ("hunter2\n", "hunter2\u20ac"):
        with pytest.raises(Unavailable, match="X-Key") as raised:
            google.prober.get(URL, audience=None, headers={"X-Key": value})
        assert "hunter2" not in str(raised.value)

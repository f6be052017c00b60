"""Retries and error messages, through each kind of client."""

import pickle
import time

import pytest

from rampway.errors import Failed, Transient
from rampway.google import calls
from rampway.google.errors import Denied, GoogleError, Stale, Unavailable

READS = {
    "raw": lambda google: google.run.service("orders"),
    "typed": lambda google: google.secrets.version("acme", "db", "1"),
    "discovery": lambda google: google.dns.zone("z"),
    "storage": lambda google: google.storage.read("bucket", "name"),
}
WRITES = {
    "raw": lambda google: google.run.patch("orders", {}, ["traffic"]),
    "typed": lambda google: google.builds.start({"tags": ["t"]}, "global"),
    "discovery": lambda google: google.domains.create("example.com", "orders"),
    "storage": lambda google: google.storage.write("bucket", "name", b"x", if_generation=0),
}
PASSING = {
    **{
        str(code): lambda replay, code=code: replay.fail(code) for code in (401, 408, 429, 500, 503)
    },
    "html": lambda replay: replay.reply(b"<html>Bad gateway</html>", 502),
    "rate": lambda replay: replay.fail(403, errors=[{"reason": "rateLimitExceeded"}]),
    "dropped": lambda replay: replay.drop(),
    "cut short": lambda replay: replay.reply(
        b'{"na', headers={"Content-Length": 99, "X-Goog-Generation": 1}
    ),
}


@pytest.mark.parametrize("client", READS)
def test_a_read_outlasts_every_passing_fault(google, replay, client):
    for fault in PASSING.values():
        fault(replay)
    replay.fail(404)
    assert READS[client](google) is None
    assert len(replay.asked) == len(PASSING) + 1


@pytest.mark.parametrize("client", READS)
def test_a_read_gives_up_after_ten_attempts_and_over_a_minute(google, replay, client, monkeypatch):
    monkeypatch.setattr(calls.random, "uniform", min)
    replay.fail(503, "try later", times=50)
    with pytest.raises(Unavailable, match="try later"):
        READS[client](google)
    assert len(replay.asked) == 10
    assert 60 < replay.now < 130


@pytest.mark.parametrize("fault", PASSING)
@pytest.mark.parametrize("client", WRITES)
def test_a_write_is_sent_once(google, replay, client, fault):
    PASSING[fault](replay)
    with pytest.raises(Transient):
        WRITES[client](google)
    assert len(replay.asked) == 1


def test_a_silent_server_times_out(google, replay, monkeypatch):
    class Slow(list):
        def append(self, asked):
            time.sleep(0.3)

    replay.asked = Slow()
    replay.drop()
    monkeypatch.setattr(calls, "TIMEOUT", 0.02)
    with pytest.raises(Transient, match="no answer in time"):
        WRITES["raw"](google)


@pytest.mark.parametrize(
    ("client", "role"),
    [
        ("raw", "run.developer"),
        ("typed", "secretmanager.viewer"),
        ("discovery", "dns.admin"),
        ("storage", "storage.objectAdmin"),
    ],
)
def test_a_denial_names_the_role_at_once(google, replay, client, role):
    replay.fail(403, "Permission denied", status="PERMISSION_DENIED")
    with pytest.raises(Denied, match=f"roles/{role}") as raised:
        READS[client](google)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.http_status, copy.message, str(copy)) == (
        403,
        "Permission denied",
        str(raised.value),
    )
    assert len(replay.asked) == 1


def test_act_as_is_blamed_on_the_account_not_on_cloud_run(google, replay):
    replay.fail(403, "Permission 'iam.serviceaccounts.actAs' denied on service account a@b")
    with pytest.raises(Denied, match=r"roles/iam\.serviceAccountUser"):
        WRITES["raw"](google)


def test_a_disabled_api_is_not_a_missing_endpoints_service(google, replay):
    api = "servicemanagement.googleapis.com"
    said = "If you enabled this API recently, wait a few minutes."
    replay.fail(403, said, details=[{"reason": "SERVICE_DISABLED", "metadata": {"service": api}}])
    with pytest.raises(Denied, match=f"gcloud services enable {api}"):
        google.endpoints.service("api.example.com")


def test_a_role_is_named_even_if_the_service_is_called_billing(google, replay):
    replay.fail(403, "Permission 'run.services.get' denied on resource 'services/billing'")
    with pytest.raises(Denied, match=r"roles/run\.developer"):
        google.run.service("billing")


def test_each_page_is_retried_by_itself(google, replay):
    replay.reply({"services": [{"name": "a"}], "nextPageToken": "2"})
    replay.fail(503)
    replay.reply({"nextPageToken": "3"})
    replay.reply({"services": [{"name": "b"}]})
    assert google.run.services() == [{"name": "a"}, {"name": "b"}]
    assert [asked.query.get("pageToken") for asked in replay.asked] == [None, ["2"], ["2"], ["3"]]


@pytest.mark.parametrize(("code", "kind"), [(7, Denied), (13, GoogleError), (14, Transient)])
def test_an_operation_that_fails_late(google, replay, code, kind):
    replay.reply({"name": "operations/1"})
    replay.reply({"done": True, "newField": 1, "error": {"code": code, "message": "broke"}})
    with pytest.raises(kind, match="broke") as raised:
        google.apis.enable("run.googleapis.com")
    assert type(raised.value) is kind


def test_an_operation_that_never_ends(google, replay):
    replay.reply({"name": "operations/1"}, times=1000)
    google.clock.sleep = lambda seconds: setattr(replay, "now", replay.now + 100)
    with pytest.raises(Failed, match="gave up waiting"):
        google.apis.enable("run.googleapis.com")


def test_a_policy_keeps_conditions_and_other_roles(google, replay):
    conditional = {"role": "roles/run.invoker", "members": ["a"], "condition": {"title": "t"}}
    other = {"role": "roles/run.viewer", "members": ["a"]}
    outright = {"role": "roles/run.invoker", "members": ["b"]}
    replay.reply({"etag": "e", "version": 3, "bindings": [conditional, outright, other]}, times=2)
    replay.fail(409, status="ABORTED")
    assert google.run.invokers("orders") == {"b"}
    with pytest.raises(Stale):
        google.run.change_invokers("orders", remove=["a", "b"])
    assert replay.asked[2].json["policy"]["bindings"] == [conditional, other]


def test_a_grant_to_an_account_iam_has_not_seen_yet_is_transient(google, replay):
    replay.reply({"etag": "ACAB"})
    replay.fail(400, "Service account new@acme.iam.gserviceaccount.com does not exist.")
    with pytest.raises(Transient):
        google.run.change_invokers(
            "orders", add=["serviceAccount:new@acme.iam.gserviceaccount.com"]
        )


def test_a_config_s_error_diagnostics_are_shown(google, replay):
    diagnostics = [
        {"kind": "WARNING", "message": "harmless"},
        {"kind": "ERROR", "location": "api.yaml:3", "message": "no operationId"},
    ]
    replay.reply({"name": "operations/1", "done": True, "response": {"diagnostics": diagnostics}})
    with pytest.raises(GoogleError) as raised:
        google.endpoints.submit("api.example.com", [("api.yaml", b"x", "OPEN_API_YAML")])
    assert raised.value.message == "api.yaml:3: no operationId"


@pytest.mark.parametrize("version", ["1:access", "1%3Aaccess"])
def test_no_version_name_reaches_a_secret_s_value(google, replay, version):
    assert google.secrets.version("acme", "db", version) is None
    assert replay.asked == []

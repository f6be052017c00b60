import http.client
import socket
from contextlib import closing

import pytest

from rampway.sandbox import Sandbox
from tests.support.sandbox import Handle

SECRETS = "/v1/projects/acme/secrets"


def test_a_stepped_clock_moves_only_by_sleeping(sandbox):
    start = sandbox.call("GET", "/sandbox/clock")["now"]
    assert sandbox.control("clock:sleep", seconds=90) == {"real_seconds": 0}
    assert sandbox.call("GET", "/sandbox/clock") == {"now": start + 90, "speed": 0}


def test_a_running_clock_tells_the_sleeper_how_long_to_wait():
    with Sandbox(speed=60) as box:
        assert Handle(box).control("clock:sleep", seconds=90) == {"real_seconds": 1.5}


def test_one_connection_serves_proxy_targets_and_chunks_but_no_tunnel(sandbox):
    with closing(http.client.HTTPConnection("127.0.0.1", sandbox.box.port)) as connection:

        def status(*request):
            connection.request(*request)
            reply = connection.getresponse()
            reply.read()
            return reply.status

        assert status("POST", f"http://api.test{SECRETS}?secretId=a", iter([b"{", b"}"])) == 200
        first = connection.sock
        assert status("CONNECT", "api.test:443") == 403
        assert status("POST", f"{SECRETS}?secretId=b", b"[") == 400
        assert connection.sock is first


def test_a_malformed_request_is_answered_400(sandbox):
    with socket.create_connection(("127.0.0.1", sandbox.box.port)) as connection:
        connection.sendall(b"hello\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_calls_lists_only_googles_apis(sandbox):
    sandbox.advance(1)
    sandbox.get("nothing.a.run.app")
    sandbox.request("GET", f"{SECRETS}/a?alt=json")
    calls = [{"method": "GET", "path": f"{SECRETS}/a", "status": 404}]
    assert sandbox.call("GET", "/sandbox/calls") == {"calls": calls}


def test_a_fault_strikes_the_calls_it_names(sandbox):
    sandbox.fault(status=429, method="GET", path="/secrets$", skip=1, count=2)
    assert sandbox.request("GET", "/v1/projects/acme").status == 200
    assert [sandbox.request("GET", SECRETS).status for _ in range(4)] == [200, 429, 429, 200]
    sandbox.fault(probability=0.2)
    assert 8 < sum(sandbox.request("GET", SECRETS).status == 503 for _ in range(100)) < 32


@pytest.mark.parametrize(("kind", "status"), [("drop", 404), ("hang", 404), ("lost_reply", 200)])
def test_only_a_lost_reply_leaves_its_write_behind(sandbox, kind, status):
    sandbox.fault(kind=kind, count=1, seconds=0.01)
    with pytest.raises(ConnectionError):
        sandbox.request("POST", f"{SECRETS}?secretId=a")
    assert sandbox.request("GET", f"{SECRETS}/a").status == status


def test_observers_see_both_sides_of_a_call_and_their_failures_surface(sandbox):
    seen = []
    sandbox.observers.append(lambda call: seen.append((call.writes, call.status)))
    sandbox.add_secret("acme", "a")
    assert seen[:4] == [(False, None), (False, 404), (True, None), (True, 200)]
    sandbox.observers.append(lambda call: 1 / 0)
    with pytest.raises(ConnectionError):
        sandbox.request("GET", SECRETS)
    with pytest.raises(ZeroDivisionError):
        sandbox.box.stop()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("faults", {"kind": "explode"}),
        ("faults", {"path": "("}),
        ("faults", {"probability": 2}),
        ("durations", {"run.revison": 1}),
        ("switches", {"run.etag_counts_with_template": "no"}),
        ("caller", {"roles": ["run.king"]}),
        ("clock:sleep", {"seconds": -1}),
        ("clock:sleep", {"seconds": float("nan")}),
        ("traffic", {"rate": 5}),
    ],
)
def test_a_mistaken_control_is_refused(sandbox, path, body):
    assert sandbox.request("POST", f"/sandbox/{path}", body).status == 400


def test_all_durations_can_be_set_at_once(sandbox):
    durations = sandbox.control("durations", {"*": 0, "run.shift": 7})
    assert {name for name, seconds in durations.items() if seconds} == {"run.shift"}

"""The `sandbox` fixture: a fresh simulator whose time moves only when told to."""

import base64
import http.client
import json as jsonlib
from dataclasses import dataclass

import pytest

from rampway.sandbox import Sandbox


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def json(self):
        return jsonlib.loads(self.content)

    @property
    def text(self):
        return self.content.decode()


class Handle:
    """Conveniences over a running Sandbox. Its Google calls are logged and faulted like any."""

    def __init__(self, box):
        self.box, self.world, self.url, self.observers = box, box.world, box.url, box.observers

    def request(self, method, path, json=None, *, headers=None, body=None):
        """Any request; the Answer has `status`, `headers`, `json` and `text`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.box.port, timeout=10)
        try:
            body = body if json is None else jsonlib.dumps(json)
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Answer(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def call(self, method, path, json=None, *, status=200):
        """The JSON reply to an API call, which must have this status."""
        answer = self.request(method, path, json)
        assert answer.status == status, f"{method} {path}: {answer.status} {answer.text}"
        return answer.json

    def control(self, path, json=None, **fields):
        """POST to /sandbox/PATH."""
        return self.call("POST", f"/sandbox/{path}", {**(json or {}), **fields})

    def get(self, host, path="/", headers=None):
        """A user's request to a service; `host` may be a URL."""
        host = host.removeprefix("https://")
        return self.request("GET", path, headers={"Host": host, **(headers or {})})

    def bearer(self, audience):
        """Headers that let the caller into a private service."""
        return {"Authorization": f"Bearer {self.control('id-token', audience=audience)['token']}"}

    @property
    def now(self):
        return self.world.clock.now()

    def advance(self, seconds):
        self.control("clock:advance", seconds=seconds)
        with self.world.turn(writes=False):  # so that `world` is up to date too
            pass

    def add_secret(self, project, name, value="hunter2"):
        """Add a version, creating the secret if need be. Returns the version's number, as text."""
        secrets = f"/v1/projects/{project}/secrets"
        if self.request("GET", f"{secrets}/{name}").status == 404:
            self.call("POST", f"{secrets}?secretId={name}", {"replication": {"automatic": {}}})
        payload = {"data": base64.b64encode(value.encode()).decode()}
        version = self.call("POST", f"{secrets}/{name}:addVersion", {"payload": payload})
        return version["name"].rpartition("/")[2]

    def deploy(self, project, region, name, image, *, template=None, **service):
        """Create or replace a service as another tool would, wait for it, and return it."""
        path = f"/v2/projects/{project}/locations/{region}/services/{name}"
        body = {"template": {"containers": [{"image": image}], **(template or {})}, **service}
        self.call("PATCH", f"{path}?allowMissing=true", body)
        self.advance(sum(self.world.durations[f"run.{step}"] for step in ("revision", "shift")))
        return self.call("GET", path)

    def writes(self):
        """The Google calls so far that asked for a change; each has `method`, `path`, `status`."""
        return [call for call in self.box.calls if call.writes]

    def fault(self, **fault):
        """Fields: kind (status, hang, drop, lost_reply), status, method, path, count, skip,
        probability, seconds. Without a count it strikes until `clear_faults`."""
        self.control("faults", fault)

    def clear_faults(self):
        self.call("DELETE", "/sandbox/faults")


@pytest.fixture
def sandbox():
    with Sandbox(speed=0) as box:
        yield Handle(box)

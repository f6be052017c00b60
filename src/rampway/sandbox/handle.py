"""A way to talk to a running sandbox from a test or a script."""

import base64
import json as jsonlib
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from typing import Any

from rampway.sandbox import Sandbox


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    content: bytes

    @property
    def json(self) -> Any:
        return jsonlib.loads(self.content)

    @property
    def text(self) -> str:
        return self.content.decode()


class Handle:
    """Its Google calls are logged and faulted like any other."""

    def __init__(self, box: Sandbox) -> None:
        self.box, self.url = box, box.url

    def request(
        self,
        method: str,
        path: str,
        json: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | str | None = None,
    ) -> Answer:
        connection = HTTPConnection("127.0.0.1", self.box.port, timeout=30)
        try:
            sent = body if json is None else jsonlib.dumps(json)
            connection.request(method, path, sent, headers or {})
            reply = connection.getresponse()
            return Answer(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def call(self, method: str, path: str, json: object = None, *, status: int = 200) -> Any:
        """The JSON reply to an API call, which must have this status."""
        answer = self.request(method, path, json)
        if answer.status != status:
            raise AssertionError(f"{method} {path}: {answer.status} {answer.text}")
        return answer.json

    def control(self, path: str, json: Mapping[str, Any] | None = None, **fields: Any) -> Any:
        """POST to /sandbox/PATH."""
        return self.call("POST", f"/sandbox/{path}", {**(json or {}), **fields})

    def get(self, host: str, path: str = "/", headers: Mapping[str, str] | None = None) -> Answer:
        """A user's request to a service or a mapped domain; `host` may be a URL."""
        named = {"Host": host.removeprefix("https://"), **(headers or {})}
        return self.request("GET", path, headers=named)

    def advance(self, seconds: float) -> None:
        self.control("clock:advance", seconds=seconds)

    def add_secret(self, project: str, name: str, value: str = "not a real secret") -> str:
        """Add a version, creating the secret if need be, and return the version's number."""
        secrets = f"/v1/projects/{project}/secrets"
        if self.request("GET", f"{secrets}/{name}").status == 404:
            self.call("POST", f"{secrets}?secretId={name}", {"replication": {"automatic": {}}})
        payload = {"data": base64.b64encode(value.encode()).decode()}
        version = self.call("POST", f"{secrets}/{name}:addVersion", {"payload": payload})
        return str(version["name"].rpartition("/")[2])

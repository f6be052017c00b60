"""`demo`: three releases on the sandbox, through the same flow as `release`."""

import base64
import json
import tempfile
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path
from typing import Any

from rampway.cli.options import DEFAULTS, Options
from rampway.cli.watching import status_lines
from rampway.errors import Failed, Problem
from rampway.flows.server import prefect_api
from rampway.plan.model import Plan, Request
from rampway.plan.render import as_lines
from rampway.sandbox import Sandbox
from rampway.spec.bundle import load_bundle
from rampway.spec.service import RunService
from rampway.steps.opening import prepare
from rampway.steps.site import open_site
from rampway.steps.status import status

SPEED = 240
_IMAGE = "europe-docker.pkg.dev/acme-prod/apps/orders"
_NEW_ROUTE = """\
  /returns:
    get:
      operationId: listReturns
      responses: {"200": {description: The returns.}}
"""


def demo(*, options: Options = DEFAULTS) -> None:
    """See three releases on the sandbox, with nothing to set up."""
    options.follow()
    options.say(f"This runs on Rampway's simulator of Google Cloud, at {SPEED} times real speed.")
    with (
        tempfile.TemporaryDirectory(prefix="rampway-demo-") as folder,
        prefect_api(temporary=True),
        Sandbox(speed=SPEED) as box,
    ):
        story = Story(box, Path(folder), options)
        story.tell()
    options.show({"releases": story.results}, ["", "Next: `rampway init`, then `rampway plan`."])


class Story:
    def __init__(self, box: Sandbox, folder: Path, options: Options) -> None:
        self.spec = folder / "rampway.yaml"
        self.results: list[dict[str, Any]] = []
        self._box, self._folder, self._options = box, folder, options
        for name in ("rampway.yaml", "openapi.yaml"):
            (folder / name).write_bytes((files(__package__) / "story" / name).read_bytes())
        secrets = "/v1/projects/acme-prod/secrets"
        value = {"payload": {"data": base64.b64encode(b"not a real password").decode()}}
        self._send("POST", f"{secrets}?secretId=db-password", {"replication": {"automatic": {}}})
        self._send("POST", f"{secrets}/db-password:addVersion", value)

    def tell(self) -> None:
        self.release("1. A first release: secret, backend, gateway and domain", "v1", "promoted")
        with (self._folder / "openapi.yaml").open("a", encoding="utf-8") as document:
            document.write(_NEW_ROUTE)
        self.release("2. A new route and a new image, canaried together", "v2", "promoted")
        self.release("3. An image that fails one request in ten", "v3-errors", "rolled_back")

    def release(self, title: str, tag: str, expected: str) -> None:
        from rampway.flows.release import run_release

        say, bundle = self._options.say, load_bundle(self.spec)
        site = open_site(bundle.spec, sandbox=self._box.url)
        request = Request(overrides=RunService(image=f"{_IMAGE}:{tag}"), by="the demo")
        say("", title, "=" * len(title))
        found = prepare(site, bundle, request)
        say(*as_lines(found if isinstance(found, Plan) else found.plan), "")
        run_release(bundle, request, site=site, found=found)
        now, answer = status(site), self._send("GET", "/orders", host="api.example.com")
        say("", *status_lines(now), f"GET api.example.com/orders -> {answer.get('revision')}")
        self.results.append(
            {"image": tag, "phase": now.phase, "reason": now.reason, "answer": answer}
        )
        if now.phase != expected:
            raise Failed(Problem(f"the demo's release of {tag} ended as {now.phase}: {now.reason}"))

    def _send(self, method: str, path: str, body: object = None, host: str = "") -> dict[str, Any]:
        connection = HTTPConnection("127.0.0.1", self._box.port, timeout=30)
        try:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Host": host} if host else {})
            reply = connection.getresponse()
            if reply.status != 200:
                raise Failed(
                    Problem(f"the sandbox answered {method} {host}{path} with {reply.status}")
                )
            answer: dict[str, Any] = json.load(reply)
            return answer
        finally:
            connection.close()

"""Small API documents, and shorthand for rendering them."""

import pytest
import yaml

from rampway.api import Backend, Source, render
from rampway.errors import Refused
from rampway.sandbox.endpoints.convert import SourceFile, convert
from rampway.sandbox.endpoints.routes import Api

NAME = "orders.endpoints.acme.cloud.goog"
URL = "https://orders-123.europe-west1.run.app"
ALIAS = "https://orders-abcdef-ew.a.run.app"
TAG_URL = "https://next---orders-123.europe-west1.run.app"
AT_REST = Backend(URL, frozenset({ALIAS}))
TIED = Backend(URL, frozenset({ALIAS}), TAG_URL)

VERSION2 = 'swagger: "2.0"\ninfo: {title: Orders, version: "1"}\n'
VERSION3 = 'openapi: 3.0.4\ninfo: {title: Orders, version: "1"}\n'
RESPONSES = "responses: {200: {description: OK}}"


def document(top="", operation="", *, path="/orders", head=VERSION2):
    """One GET operation. `top` starts on line 3; `operation` is one more field of it."""
    lines = [top, "paths:", f"  {path}:", "    get:", "      operationId: list"]
    return head + "\n".join([*lines, f"      {RESPONSES}", f"      {operation}", ""])


def rendered(text, backend=AT_REST, *, descriptor=None, file="api.yaml", **variables):
    return render(Source(file, text, descriptor, variables), name=NAME, backend=backend)


def submitted(config):
    """The submitted document as a YAML 1.1 reader sees it."""
    return yaml.safe_load(config.files[0].contents)


def served(config):
    """What the sandbox's ESPv2 makes of the config."""
    return Api(convert([SourceFile(f.path, f.kind, f.contents) for f in config.files])[0])


def problems(text, **options):
    with pytest.raises(Refused) as refusal:
        rendered(text, **options)
    return refusal.value.problems

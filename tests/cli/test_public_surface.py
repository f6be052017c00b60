"""Whatever was once public stays. Add a new name to tests/fixtures/public-names.txt, and never
take one out."""

import inspect
from importlib import import_module

from rampway.cli.app import COMMANDS, build
from rampway.spec.schema import spec_schema
from tests.support.manual import ROOT

LISTED = ROOT / "tests/fixtures/public-names.txt"


def flags():
    root = build()
    for command in COMMANDS:
        app = root
        for word in command.split():
            app = app[word]
        for argument in app.assemble_argument_collection(default_parameter=root.default_parameter):
            named = (name for name in argument.names if name.startswith("-"))
            yield from (f"command {command} {name}" for name in named)


def spec_fields(node, path, definitions, seen=()):
    if not isinstance(node, dict):
        return
    if (name := node.get("$ref", "").rpartition("/")[2]) and name not in seen:
        yield from spec_fields(definitions[name], path, definitions, (*seen, name))
    for field, child in node.get("properties", {}).items():
        yield f"spec {path}{field}"
        if field not in ("environments", "per_region"):  # They repeat the rest.
            yield from spec_fields(child, f"{path}{field}.", definitions, seen)
    for child in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        yield from spec_fields(child, path, definitions, seen)


def flow_parameters():
    from rampway.flows.serving import deployments

    for flow, _ in deployments():
        yield f"flow {flow.name}"
        yield from (f"flow {flow.name} {name}" for name in flow.parameters.properties)


def python_names():
    for module in map(import_module, ("rampway", "rampway.flows", "rampway.blocks")):
        yield from (f"python {module.__name__}.{name}" for name in module.__all__)
    for name, method in vars(import_module("rampway").Pipeline).items():
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            yield f"python rampway.Pipeline.{name}"
            parameters = list(inspect.signature(method).parameters)[1:]
            yield from (f"python rampway.Pipeline.{name} {one}" for one in parameters)


def public_names():
    schema = spec_schema()
    fields = spec_fields(schema, "", schema["definitions"])
    return {*flags(), *fields, *flow_parameters(), *python_names()}


def test_no_public_name_is_lost_and_each_new_one_is_listed():
    assert public_names() == set(LISTED.read_text().splitlines())

"""What Endpoints rejects, or only warns of, in an OpenAPI document."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from rampway.api import backends, openapi, security, templates
from rampway.api.draft import Draft, Fields, Path, at, children, fields, items, text
from rampway.api.openapi import BACKEND, MANAGEMENT, Operation

# Endpoints holds version 2 documents to the Swagger schema, which allows only these and x-*.
_TOP_KEYS = {
    *("swagger", "info", "host", "basePath", "schemes", "consumes", "produces", "paths"),
    *("definitions", "parameters", "responses", "securityDefinitions", "security", "tags"),
    "externalDocs",
}
_PATH_KEYS = {*openapi.METHODS, "parameters", "$ref"} - {"trace"}
_OPERATION_KEYS = {
    *("tags", "summary", "description", "externalDocs", "operationId", "consumes", "produces"),
    *("parameters", "responses", "schemes", "deprecated", "security"),
}
_BACKEND_KEYS = {
    *("address", "deadline", "protocol", "jwt_audience", "jwtAudience", "disable_auth"),
    *("disableAuth", "path_translation", "pathTranslation"),
    *("selector", "min_deadline", "operation_deadline"),
}


def check(draft: Draft) -> None:
    operations = list(openapi.operations(draft.document))
    _check_top(draft)
    sound = {t for t, item in openapi.path_items(draft.document) if _check_path(draft, t, item)}
    for op in operations:
        if draft.expect(op.path, dict):
            _check_responses(draft, op)
            _check_parameters(draft, op, op.template in sound)
            if not openapi.is_version3(draft.document):
                _check_keys(draft, op.path, _OPERATION_KEYS)
    _check_uniqueness(draft, operations)
    owners: list[Path] = [(), *(op.path for op in operations)]
    _check_backends(draft, owners)
    _check_quotas(draft, owners)
    security.check(draft, ((*owner, "security") for owner in owners))
    _check_references(draft)


def _check_keys(draft: Draft, path: Path, known: Collection[str]) -> None:
    for key in fields(draft.get(*path)):
        if key not in known and not key.startswith("x-"):
            close = difflib.get_close_matches(key.lower(), sorted(known), 1)
            cure = f"Did you mean {close[0]}?" if close else "Check its indentation, or remove it."
            draft.refuse((*path, key), "Endpoints does not accept this field here.", cure)


def _check_top(draft: Draft) -> None:
    document = draft.document
    for key in ("title", "version"):
        if not isinstance(draft.get("info", key), str):
            draft.refuse(("info", key), "This field is required.", "Add it as text.")
    if not isinstance(document.get("paths"), dict):
        draft.refuse(("paths",), "The document needs a mapping of paths.")
    allow = document.get("x-google-allow")
    if openapi.is_version3(document):
        if allow is not None:
            cause = "Endpoints does not support this in OpenAPI 3."
            draft.refuse(("x-google-allow",), cause, "Remove it and list every path.")
        return
    _check_keys(draft, (), _TOP_KEYS)
    if allow is not None and text(allow).lower() not in ("all", "configured"):
        draft.refuse(("x-google-allow",), "This must be all or configured.")
    if "basePath" in document and not text(document["basePath"]).startswith("/"):
        draft.refuse(("basePath",), "A base path must start with a slash.")


def _check_path(draft: Draft, template: str, item: Fields) -> bool:
    path = ("paths", template)
    draft.expect(path, dict)
    if BACKEND in item:
        cause = "Endpoints ignores a backend on a path."
        draft.warn((*path, BACKEND), cause, "Move it to each operation of the path.")
    if not openapi.is_version3(draft.document):
        _check_keys(draft, path, _PATH_KEYS)
    elif re.search(r"\{[^{}]*=", template):
        cure = 'Write {name}, and x-google-parameter: {pattern: "**"} on the parameter.'
        draft.refuse(path, "OpenAPI 3 paths take no {name=pattern}.", cure)
    return templates.check(draft, path, template)


def _check_responses(draft: Draft, op: Operation) -> None:
    responses = fields(op.body.get("responses"))
    if not responses and not text(draft.get("openapi")).startswith("3.1"):
        cure = "Add responses: {200: {description: OK}}."
        draft.refuse((*op.path, "responses"), "The operation has no responses.", cure)
    if openapi.is_version3(draft.document):
        return
    for code, response in responses.items():
        if not code.startswith("x-") and not fields(response).keys() & {"description", "$ref"}:
            draft.refuse((*op.path, "responses", code), "A response needs a description.")


def _check_parameters(draft: Draft, op: Operation, sound_template: bool) -> None:
    declared, complete = set(), sound_template
    for owner in (op.path[:-1], op.path):
        draft.expect((*owner, "parameters"), list)
        for index, written in enumerate(items(draft.get(*owner, "parameters"))):
            parameter = _resolved(draft.document, written)
            if parameter is None:
                complete = False
            elif fault := _parameter_fault(draft.document, fields(parameter)):
                draft.refuse((*owner, "parameters", index), *fault)
            if at(parameter, "in") == "path":
                declared.add(text(parameter.get("name")))
    missing = [name for name in templates.variables(op.template) if name not in declared]
    if missing and complete:
        cause = f"The path variable {', '.join(missing)} is not declared."
        draft.refuse((*op.path, "parameters"), cause, "Add a parameter of that name with in: path.")


def _parameter_fault(document: Fields, parameter: Fields) -> tuple[str, str] | None:
    place = parameter.get("in")
    if not parameter.get("name") or not place:
        return "A parameter needs the fields name and in.", ""
    schema = _resolved(document, parameter.get("schema"))
    if place == "query" and "object" in (parameter.get("type"), at(schema, "type")):
        return "Endpoints rejects a query parameter of type object.", "List its fields one by one."
    if openapi.is_version3(document):
        return None
    if parameter.get("type") == "file":
        return "Endpoints rejects a parameter of type file.", "Use type: string."
    if place == "body" and at(parameter, "schema", "type") == "array":
        return "Endpoints rejects an array as the body.", "Use type: object; it is not enforced."
    if place != "body" and "type" not in parameter:
        return "In OpenAPI 2 this parameter needs a type of its own.", "Add type: string."
    return None


def _check_uniqueness(draft: Draft, operations: list[Operation]) -> None:
    names: dict[str, Operation] = {}
    shapes: dict[tuple[str, str], Operation] = {}
    for op in operations:
        # Endpoints makes a method name of the id in this way.
        name = re.sub(r"[^A-Za-z0-9_]", "", text(op.body.get("operationId")))
        path = (*op.path, "operationId")
        if not name:
            draft.refuse(path, "Endpoints needs an operationId on every operation.", "Add one.")
        elif (first := names.setdefault(name[0].upper() + name[1:], op)) is not op:
            cause = f"This is a duplicate of the operationId of {_label(first)}."
            draft.refuse(path, cause, "Ids must differ by more than punctuation or a capital.")
        if (first := shapes.setdefault((op.method, templates.shape(op.template)), op)) is not op:
            draft.refuse(
                op.path, f"This matches the same requests as {_label(first)}.", "Keep one."
            )


def _label(op: Operation) -> str:
    return f"{op.method.upper()} {op.template}"


def _check_backends(draft: Draft, owners: list[Path]) -> None:
    for path in openapi.backend_paths(draft.document):
        _check_keys(draft, path, _BACKEND_KEYS)
        backends.check(draft, path, ("http", "https"))
    if not openapi.is_version3(draft.document):
        return
    names = fields(draft.get(MANAGEMENT, "backends"))
    for owner in owners:
        if BACKEND in fields(draft.get(*owner)) and text(draft.get(*owner, BACKEND)) not in names:
            cause = f"In OpenAPI 3 this must be the name of an entry in {MANAGEMENT}.backends."
            draft.refuse((*owner, BACKEND), cause, "Define the backend there.")


def _check_quotas(draft: Draft, owners: list[Path]) -> None:
    version3 = openapi.is_version3(draft.document)
    home = MANAGEMENT if version3 else "x-google-management"
    metrics = draft.get(home, "metrics")
    defined = set(fields(metrics)) | {text(at(metric, "name")) for metric in items(metrics)}
    limits = (home, "quota", "limits")
    uses: list[tuple[Path, str]] = [
        ((*limits, key, "metric"), text(at(limit, "metric")))
        for key, limit in children(draft.get(*limits))
    ]
    for owner in owners:
        costs = (*owner, "x-google-quota")
        if not version3 or draft.get(*costs, "metricCosts"):
            costs = (*costs, "metricCosts")
        uses += [((*costs, metric), metric) for metric in fields(draft.get(*costs))]
    for path, metric in uses:
        if metric not in defined:
            cause = f"The quota metric {metric!r} is not defined."
            draft.refuse(path, cause, f"Add it to {home}.metrics.")


def _check_references(draft: Draft) -> None:
    seen = set()
    for path, reference in _references(draft.document, ()):
        if not reference.startswith("#") and draft.get("definitions", reference) is None:
            cause = f"Endpoints rejects the external reference {reference}."
            draft.refuse(path, cause, "Bundle the document into one file.")
        elif reference not in seen and _target(draft.document, reference) is None:
            draft.warn(path, f"{reference} is not defined.", "Define it or remove the reference.")
        seen.add(reference)


def _references(value: object, path: Path) -> Iterator[tuple[Path, str]]:
    for key, child in children(value):
        if key == "$ref" and isinstance(child, str):
            yield (*path, key), child
        elif isinstance(child, dict | list):
            free_form = str(key).startswith(("x-", "example")) and path[-1:] != ("properties",)
            if not free_form:
                yield from _references(child, (*path, key))


def _target(document: Fields, reference: str) -> Any:
    if not reference.startswith("#"):
        return at(document, "definitions", reference)
    value: Any = document
    for part in reference.split("/")[1:]:
        step = unquote(part).replace("~1", "/").replace("~0", "~")
        is_index = isinstance(value, list) and re.fullmatch("[0-9]{1,9}", step)
        value = at(value, int(step) if is_index else step)
    return value


def _resolved(document: Fields, value: Any) -> Any:
    """What a value refers to, or None if the references lead nowhere."""
    seen = set()
    while reference := text(at(value, "$ref")):
        if reference in seen:
            return None
        seen.add(reference)
        value = _target(document, reference)
    return value

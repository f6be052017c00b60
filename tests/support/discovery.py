"""Check a reply against the schema in Google's discovery document for its API."""

import base64
import json
import re
from datetime import datetime
from functools import cache
from pathlib import Path

import googleapiclient

DOCUMENTS = Path(googleapiclient.__file__).parent / "discovery_cache" / "documents"

# The sandbox adds fields no client knows, as Google does; their names start like this.
ADDED_ON_PURPOSE = "sandbox"

TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
}


def assert_matches(api, version, schema_name, body):
    """Fail with every place where `body` is not a `schema_name` of that API."""
    faults = list(_faults(_schemas(api, version), {"$ref": schema_name}, body, schema_name))
    assert not faults, "\n".join(faults)


@cache
def _schemas(api, version):
    return json.loads((DOCUMENTS / f"{api}.{version}.json").read_bytes())["schemas"]


def _faults(schemas, schema, value, where):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if kind == "any":
        return
    if not isinstance(value, TYPES[kind]) or isinstance(value, bool) != (kind == "boolean"):
        yield f"{where}: {value!r} is not of type {kind}"
    elif kind == "object":
        yield from _object_faults(schemas, schema, value, where)
    elif kind == "array":
        for index, item in enumerate(value):
            yield from _faults(schemas, schema["items"], item, f"{where}[{index}]")
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{where}: {value!r} is not one of {schema['enum']}"
    elif kind == "string" and not _has_format(schema.get("format"), value):
        yield f"{where}: {value!r} is not in the format {schema['format']}"


def _object_faults(schemas, schema, value, where):
    for key, item in value.items():
        field = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        if field is not None:
            yield from _faults(schemas, field, item, f"{where}.{key}")
        elif not key.startswith(ADDED_ON_PURPOSE):
            yield f"{where}: unknown field {key!r}"


def _has_format(name, text):
    try:
        match name:
            case "int64" | "uint64":
                return bool(re.fullmatch(r"-?\d+", text))
            case "google-duration":
                return bool(re.fullmatch(r"-?\d+(\.\d{1,9})?s", text))
            case "google-datetime" | "date-time":
                return datetime.fromisoformat(text).tzinfo is not None
            case "byte":
                base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return False
    return True

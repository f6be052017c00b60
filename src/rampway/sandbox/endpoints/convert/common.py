"""What the OpenAPI and gRPC converters share: files, diagnostics and backend checks."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn
from urllib.parse import urlsplit

import yaml
from google.protobuf import json_format
from google.protobuf.message import Message

Json = dict[str, Any]
UNKNOWN = "unknown location"
TYPE_URL = "type.googleapis.com/"


@dataclass(frozen=True)
class SourceFile:
    path: str
    type: str
    contents: bytes


class Rejected(Exception):
    """The files make no service config. The text is Google's error message."""


@dataclass
class Report:
    diagnostics: list[Json] = field(default_factory=list)

    def warn(self, message: str, location: str = UNKNOWN) -> None:
        self.diagnostics.append({"location": location, "message": message})

    def error(self, message: str, location: str = UNKNOWN) -> None:
        self.diagnostics.append({"location": location, "kind": "ERROR", "message": message})

    def stop(self, message: str, location: str = UNKNOWN) -> NoReturn:
        self.error(message, location)
        raise self._rejection()

    def check(self) -> None:
        if any("kind" in diagnostic for diagnostic in self.diagnostics):
            raise self._rejection()

    def _rejection(self) -> Rejected:
        # Google prints the diagnostics, warnings included, as text-format protocol buffers.
        text = " ".join(
            "".join(
                f"{key}: {value if key == 'kind' else _quoted(value)}\n"
                for key, value in diagnostic.items()
            )
            for diagnostic in self.diagnostics
        )
        return Rejected(f"Cannot convert to service config.\n'{text}'")


def _quoted(text: str) -> str:
    return json.dumps(text).replace("'", "\\'")


class _Loader(yaml.CSafeLoader):
    """Google's parser leaves dates as text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [pair for pair in resolvers if not pair[0].endswith(":timestamp")]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def load(file: SourceFile, report: Report) -> Json:
    try:
        text = file.contents.decode("utf-8-sig")
        is_json = file.path.lower().endswith(".json")
        document = json.loads(text) if is_json else yaml.load(text, _Loader)
    except (ValueError, yaml.YAMLError) as error:
        report.stop(f"Unable to parse the content. {error}", file.path)
    if not isinstance(document, dict):
        report.stop("Unable to parse the content. It is not a mapping.", file.path)
    return document


def as_proto(value: Any, message: Message, what: str, location: str, report: Report) -> Json:
    """Read `value` as that message, in either spelling of its fields, and return its JSON."""
    try:
        return json_format.MessageToDict(json_format.ParseDict(value, message))
    except (json_format.ParseError, TypeError) as error:
        name, details = message.DESCRIPTOR.full_name, str(error).partition("\n")[0]
        report.stop(
            f"{what} cannot be converted into proto type {name}. Details: {details}", location
        )


def check_backend(rule: Json, location: str, report: Report) -> None:
    address, protocol = rule.get("address", ""), rule.get("protocol", "http/1.1")
    if protocol not in ("http/1.1", "h2"):
        report.error(f"Backend protocol '{protocol}' must be 'http/1.1' or 'h2'.", location)
    if not address:
        return
    try:
        url = urlsplit(address)
        valid = url.scheme in ("http", "https", "grpc", "grpcs") and bool(url.hostname)
    except ValueError:
        valid = False
    if not valid or set(address) & set(" <>{}"):
        report.error(f"Backend address '{address}' is not a valid URL.", location)
    elif protocol == "h2" and url.scheme == "http":
        report.error(f"Backend address '{address}' must use https with protocol 'h2'.", location)

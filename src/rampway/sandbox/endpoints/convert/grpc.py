"""A descriptor set and its service YAML as a service config."""

from fnmatch import fnmatchcase

from google.api import annotations_pb2  # type: ignore[import-untyped]
from google.api.service_pb2 import Service  # type: ignore[import-untyped]
from google.protobuf.descriptor_pb2 import FileDescriptorSet, MethodDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from rampway.sandbox.endpoints.convert.common import (
    TYPE_URL,
    Json,
    Report,
    SourceFile,
    as_proto,
    check_backend,
    load,
)
from rampway.sandbox.endpoints.templates import Template, bindings

_RULE_LISTS = (
    ("http", "rules"),
    ("backend", "rules"),
    ("authentication", "rules"),
    ("usage", "rules"),
    ("systemParameters", "rules"),
    ("quota", "metricRules"),
)


def from_grpc(files: list[SourceFile], report: Report) -> Json:
    config = _settings(files, report)
    defined = _interfaces(files, report)
    selectors, annotated = [], []
    for api in config.get("apis", ()):
        if api.get("name") not in defined:
            report.stop(f"Cannot resolve api '{api.get('name')}'.")
        file_name, methods = defined[api["name"]]
        api |= {"methods": [_method(m) for m in methods], "sourceContext": {"fileName": file_name}}
        for method in methods:
            selectors.append(f"{api['name']}.{method.name}")
            if rule := MessageToDict(method.options.Extensions[annotations_pb2.http]):
                annotated.append(rule | {"selector": selectors[-1]})
    http = config.setdefault("http", {})
    http["rules"] = annotated + http.get("rules", [])
    for section, key in _RULE_LISTS:
        if key in config.get(section, ()):
            config[section][key] = _expand(config[section][key], selectors, section, report)
    _check(config, report)
    return config


def _settings(files: list[SourceFile], report: Report) -> Json:
    merged = Service()
    for file in (file for file in files if file.type == "SERVICE_CONFIG_YAML"):
        document, part = load(file, report), Service()
        if document.pop("type", None) != "google.api.Service":
            report.stop("Expected a field 'type' with the value google.api.Service.", file.path)
        as_proto(document, part, "The file", file.path, report)
        merged.MergeFrom(part)
    if not merged.name:
        report.stop("A service config file with the service's name is required.")
    return MessageToDict(merged)


def _interfaces(
    files: list[SourceFile], report: Report
) -> dict[str, tuple[str, list[MethodDescriptorProto]]]:
    found = {}
    for file in (file for file in files if file.type == "FILE_DESCRIPTOR_SET_PROTO"):
        try:
            protos = FileDescriptorSet.FromString(file.contents).file
        except DecodeError:
            report.stop("Cannot read the file as a FileDescriptorSet.", file.path)
        names = {proto.name for proto in protos}
        for proto in protos:
            for absent in sorted(set(proto.dependency) - names):
                report.error(f"Cannot find the imported file '{absent}'.", proto.name)
            for service in proto.service:
                name = f"{proto.package}.{service.name}".lstrip(".")
                found[name] = (proto.name, list(service.method))
    return found


def _method(method: MethodDescriptorProto) -> Json:
    streams = {
        "requestStreaming": method.client_streaming,
        "responseStreaming": method.server_streaming,
    }
    return {
        "name": method.name,
        "requestTypeUrl": TYPE_URL + method.input_type.lstrip("."),
        "responseTypeUrl": TYPE_URL + method.output_type.lstrip("."),
    } | {key: True for key, streaming in streams.items() if streaming}


def _expand(rules: list[Json], selectors: list[str], section: str, report: Report) -> list[Json]:
    """One rule for each method; the last rule that selects a method wins."""
    chosen: dict[str, Json | None] = dict.fromkeys(selectors)
    for rule in rules:
        for pattern in (part.strip() for part in rule.get("selector", "").split(",")):
            if "*" in pattern:
                chosen |= {name: rule for name in selectors if fnmatchcase(name, pattern)}
            elif pattern in chosen:
                chosen[pattern] = rule
            else:
                report.error(f"{section}: selector '{pattern}' matches no method.")
    return [rule | {"selector": name} for name, rule in chosen.items() if rule]


def _check(config: Json, report: Report) -> None:
    for rule in config.get("backend", {}).get("rules", ()):
        check_backend(rule, rule["selector"], report)
    for rule in config["http"]["rules"]:
        for _, text in bindings(rule):
            try:
                Template.parse(text)
            except ValueError as error:
                report.error(str(error))
    authentication = config.get("authentication", {})
    providers = {provider.get("id") for provider in authentication.get("providers", ())}
    for rule in authentication.get("rules", ()):
        for requirement in rule.get("requirements", ()):
            if (name := requirement.get("providerId")) not in providers:
                report.error(f"authentication: Cannot find auth provider '{name}'.")

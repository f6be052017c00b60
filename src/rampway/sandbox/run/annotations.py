"""The v2 fields that Knative has no place for, and the annotations v1 keeps them in."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from rampway.sandbox.wire import Json, invalid

RUN = "run.googleapis.com/"


class Codec(NamedTuple):
    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any]


def _boolean(text: str) -> bool:
    return {"true": True, "false": False}[text.lower()]


def _names(prefix: str = "", **spelled: str) -> Codec:
    pairs = {prefix + name: text for name, text in spelled.items()}
    texts = {text: name for name, text in pairs.items()}
    return Codec(lambda name: pairs.get(name, name), lambda text: texts[text.lower()])


TEXT = Codec(str, str)
INTEGER = Codec(str, int)
BOOLEAN = Codec(json.dumps, _boolean)
# Read leniently: Google's own sidecar sample leaves the quotes out.
JSON = Codec(lambda value: json.dumps(value, separators=(",", ":")), yaml.safe_load)

Table = dict[str, tuple[str, Codec]]  # annotation: the path of its v2 field, and its spelling

_CLIENT: Table = {
    RUN + "client-name": ("client", TEXT),
    RUN + "client-version": ("clientVersion", TEXT),
}
_INGRESS = _names(
    "INGRESS_TRAFFIC_",
    ALL="all",
    INTERNAL_ONLY="internal",
    INTERNAL_LOAD_BALANCER="internal-and-cloud-load-balancing",
    NONE="none",
)
SERVICE: Table = {
    **_CLIENT,
    RUN + "description": ("description", TEXT),
    RUN + "ingress": ("ingress", _INGRESS),
    RUN + "launch-stage": ("launchStage", Codec(str, str.upper)),
    RUN + "custom-audiences": ("customAudiences", JSON),
    RUN + "default-url-disabled": ("defaultUriDisabled", BOOLEAN),
    RUN + "invoker-iam-disabled": ("invokerIamDisabled", BOOLEAN),
    RUN + "iap-enabled": ("iapEnabled", BOOLEAN),
    RUN + "minScale": ("scaling.minInstanceCount", INTEGER),
    RUN + "maxScale": ("scaling.maxInstanceCount", INTEGER),
    RUN + "scalingMode": ("scaling.scalingMode", _names(AUTOMATIC="automatic", MANUAL="manual")),
    RUN + "manualInstanceCount": ("scaling.manualInstanceCount", INTEGER),
}
_GENERATION = _names("EXECUTION_ENVIRONMENT_", GEN1="gen1", GEN2="gen2")
_EGRESS = _names(ALL_TRAFFIC="all-traffic", PRIVATE_RANGES_ONLY="private-ranges-only")
TEMPLATE: Table = {
    **_CLIENT,
    "autoscaling.knative.dev/minScale": ("scaling.minInstanceCount", INTEGER),
    "autoscaling.knative.dev/maxScale": ("scaling.maxInstanceCount", INTEGER),
    RUN + "execution-environment": ("executionEnvironment", _GENERATION),
    RUN + "encryption-key": ("encryptionKey", TEXT),
    RUN + "sessionAffinity": ("sessionAffinity", BOOLEAN),
    RUN + "health-check-disabled": ("healthCheckDisabled", BOOLEAN),
    RUN + "gpu-zonal-redundancy-disabled": ("gpuZonalRedundancyDisabled", BOOLEAN),
    RUN + "vpc-access-connector": ("vpcAccess.connector", TEXT),
    RUN + "vpc-access-egress": ("vpcAccess.egress", _EGRESS),
    RUN + "network-interfaces": ("vpcAccess.networkInterfaces", JSON),
}


def write(table: Table, message: Json) -> dict[str, str]:
    annotations = {}
    for key, (path, codec) in table.items():
        parent, _, leaf = path.rpartition(".")
        holder = message.get(parent, {}) if parent else message
        if leaf in holder and holder[leaf] != "GA":
            annotations[key] = codec.to_text(holder[leaf])
    return annotations


def read(table: Table, annotations: Json) -> Json:
    message: Json = {}
    for key, (path, codec) in table.items():
        if key in annotations:
            parent, _, leaf = path.rpartition(".")
            holder = message.setdefault(parent, {}) if parent else message
            holder[leaf] = value(annotations, key, codec, None)
    return message


def value(annotations: Json, key: str, codec: Codec, default: Any) -> Any:
    try:
        return codec.from_text(annotations[key]) if key in annotations else default
    except (KeyError, ValueError, yaml.YAMLError):
        message = f"metadata.annotations: Invalid value {annotations[key]!r} for {key}."
        raise invalid(message) from None

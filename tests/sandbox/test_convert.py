import json

import pytest
import yaml
from google.api.service_pb2 import Service
from google.protobuf.json_format import ParseDict

from rampway.sandbox.endpoints.convert import Rejected, SourceFile, convert
from tests.support.discovery import assert_matches
from tests.support.sandbox_apis import BACKEND, NAME, descriptor, grpc_yaml, openapi, operation

PLACEHOLDERS = {
    "$ALLOWED_AUDIENCE_URL": BACKEND,
    "${backend_service_name}": BACKEND,
    "BACKEND_SERVICE_URL": BACKEND,
    "BACKEND_APP_URL": BACKEND,
}


def converted(document, path="openapi.yaml"):
    text = document if isinstance(document, str) else json.dumps(document)
    return convert([SourceFile(path, "OPEN_API_YAML", text.encode())])[0]


def from_grpc(settings):
    files = [
        SourceFile("api.pb", "FILE_DESCRIPTOR_SET_PROTO", descriptor()),
        SourceFile("api.yaml", "SERVICE_CONFIG_YAML", yaml.safe_dump(settings).encode()),
    ]
    return convert(files)[0]


def test_real_documents_become_valid_service_configs(samples):
    paths = [p for p in (samples / "openapi").iterdir() if p.suffix not in (".txt", ".tftpl")]
    assert paths
    for path in paths:
        text = path.read_text()
        for placeholder, value in PLACEHOLDERS.items():
            text = text.replace(placeholder, value)
        config = converted(text)
        assert_matches("servicemanagement", "v1", "Service", config)
        assert ParseDict(config, Service()).http.rules, path


def test_matches_the_config_google_made_although_a_reference_dangles(samples):
    config = converted((samples / "openapi" / "espv2-dynamic-routing.json").read_text(), "a.json")
    api = "1.examples_dynamic_routing_wd6ufmzfya_uc_a_run_app"
    assert config["http"]["rules"] == [
        {"selector": f"{api}.ListShelves", "get": "/shelves"},
        {"selector": f"{api}.CreateShelf", "post": "/shelves", "body": "shelf"},
    ]
    listing, creating = config["backend"]["rules"]
    assert (listing["jwtAudience"], listing["deadline"]) == ("ESPv2", 7)
    assert creating["disableAuth"]
    assert "jwtAudience" not in creating


def test_backend_defaults_depend_on_where_the_backend_stands():
    own = operation("b", **{"x-google-backend": {"address": f"{BACKEND}/b"}})
    config = converted(openapi({"/a": {"get": operation("a")}, "/b": {"get": own}}))
    assert [(r["pathTranslation"], r["jwtAudience"]) for r in config["backend"]["rules"]] == [
        ("APPEND_PATH_TO_ADDRESS", BACKEND),
        ("CONSTANT_ADDRESS", f"{BACKEND}/b"),
    ]


def test_a_backend_without_an_address_gets_no_token():
    assert converted(openapi(backend={"deadline": 5}))["backend"]["rules"][0]["disableAuth"]


def test_a_key_in_an_unsupported_place_leaves_the_route_open():
    document = openapi(
        security=[{"k": []}],
        securityDefinitions={"k": {"type": "apiKey", "in": "header", "name": "X-Token"}},
    )
    assert converted(document)["usage"]["rules"][0]["allowUnregisteredCalls"]


def version_3(**more):
    return {
        "openapi": "3.1.0",
        "info": {"title": "Orders", "version": "1.0.0"},
        "servers": [{"url": f"https://{NAME}/v1", "x-google-endpoint": {"allowCors": True}}],
        "x-google-api-management": {
            "backends": {"main": {"address": BACKEND, "disable_auth": True}},
            "metrics": {"reads": {"displayName": "Reads"}},
            "quota": {"limits": {"read-limit": {"metric": "reads", "values": 5}}},
        },
        "x-google-backend": "main",
        "x-google-quota": {"reads": 1},
        "paths": {"/orders": {"get": operation("list")}},
        "components": {
            "securitySchemes": {
                "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
                "jwt": {
                    "type": "oauth2",
                    "x-google-auth": {"issuer": "i", "audiences": ["a", "b"]},
                },
            }
        },
        **more,
    }


def test_openapi_3_keeps_the_same_things_in_other_places():
    config = converted(version_3(security=[{"key": [], "jwt": []}]))
    assert_matches("servicemanagement", "v1", "Service", config)
    assert config["endpoints"] == [{"name": NAME, "allowCors": True}]
    assert config["http"]["rules"][0]["get"] == "/v1/orders"
    assert config["backend"]["rules"][0]["disableAuth"]
    assert config["authentication"]["rules"][0]["requirements"][0]["audiences"] == "a,b"
    assert "allowUnregisteredCalls" not in config["usage"]["rules"][0]
    assert config["quota"]["limits"][0]["values"] == {"STANDARD": "5"}


def get(path="/a", **fields):
    return openapi({path: {"get": operation("a") | fields}})


def backend(**fields):
    return get(**{"x-google-backend": {"address": BACKEND} | fields})


ID = [{"name": "id", "in": "path", "type": "string", "required": True}]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (get("/a/"), "unexpected end of input"),
        (get("/a/{id}"), "undefined field"),
        (get("/a/{id}.json", parameters=ID), "In path template"),
        (get(operationId=None), "does not have the required"),
        (get(responses=None), "responses"),
        (get(parameters=[{"name": "q", "in": "query", "type": "object"}]), "cannot be an object"),
        (get(parameters=[{"$ref": "common.yaml#/q"}]), "External reference"),
        (get(parameters="none"), "schema errors"),
        (get(**{"x-google-quota": {"metricCosts": {"reads": 1}}}), "is not defined"),
        (openapi({"/a": {"get": operation("a-b"), "put": operation("Ab")}}), "duplicate entry"),
        (openapi(info={"title": "Orders", "version": 1.0}), "schema errors"),
        (backend(address="${backend_url}"), "not a valid URL"),
        (backend(address="http://a.example.com", protocol="h2"), "must use https"),
        (backend(jwt_audience="a", disable_auth=True), "oneof"),
        (backend(adress="x"), "no field named"),
        (version_3(security=[{"key": []}, {"jwt": []}]), "every security requirement"),
        (version_3(security=[{"other": []}]), "is not defined"),
        (version_3(servers=[]), "Exactly one server"),
        (version_3(**{"x-google-backend": "other"}), "must name a backend"),
        ("a: b: c", "Unable to parse"),
    ],
)
def test_rejects_what_endpoints_rejects(document, cause):
    with pytest.raises(Rejected, match=r"^Cannot convert to service config\.") as raised:
        converted(document)
    assert cause in str(raised.value)


def test_rejects_a_template_by_its_file_name():
    with pytest.raises(Rejected, match="invalid extension"):
        converted(openapi(), "openapi.yaml.tpl")


def test_grpc_wildcards_become_one_rule_a_method_and_the_last_wins():
    settings = grpc_yaml()
    settings["backend"]["rules"].append(
        {"selector": "shop.Orders.Get", "address": "grpcs://b.test"}
    )
    config = from_grpc(settings)
    assert_matches("servicemanagement", "v1", "Service", config)
    assert config["http"]["rules"] == [
        {"selector": "shop.Orders.Get", "get": "/v1/{name=orders/*}"}
    ]
    assert [rule["address"] for rule in config["backend"]["rules"]] == [
        "grpcs://b.test",
        BACKEND.replace("https", "grpcs"),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"apis": [{"name": "shop.Other"}]}, "Cannot resolve api"),
        ({"usage": {"rules": [{"selector": "shop.Orders.Gone"}]}}, "matches no method"),
        ({"type": "other"}, "google.api.Service"),
    ],
)
def test_rejects_grpc_settings_that_do_not_fit_the_descriptor(change, cause):
    with pytest.raises(Rejected, match=cause):
        from_grpc(grpc_yaml() | change)

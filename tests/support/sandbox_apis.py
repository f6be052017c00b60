"""Small API documents, and the calls that deploy them, for the tests of the sandbox."""

import base64
import json

from google.api import annotations_pb2
from google.auth.credentials import AnonymousCredentials
from google.protobuf.descriptor_pb2 import FileDescriptorSet

NAME = "orders.endpoints.acme.cloud.goog"
SERVICE = f"/v1/services/{NAME}"
BACKEND = "https://orders.example.com"


def operation(name, **more):
    return {"operationId": name, "responses": {"200": {"description": "OK"}}, **more}


def openapi(paths=None, backend=None, **more):
    return {
        "swagger": "2.0",
        "info": {"title": "Orders", "version": "1.0.0"},
        "host": NAME,
        "x-google-backend": backend or {"address": BACKEND},
        "paths": paths or {"/orders": {"get": operation("list")}},
        **more,
    }


def descriptor():
    files = FileDescriptorSet()
    file = files.file.add(name="shop.proto", package="shop")
    file.message_type.add(name="Order")
    methods = file.service.add(name="Orders").method
    get = methods.add(name="Get", input_type=".shop.Order", output_type=".shop.Order")
    get.options.Extensions[annotations_pb2.http].get = "/v1/{name=orders/*}"
    methods.add(name="Watch", input_type=".shop.Order", output_type=".shop.Order")
    return files.SerializeToString()


def grpc_yaml(backend=BACKEND):
    return {
        "type": "google.api.Service",
        "config_version": 3,
        "name": NAME,
        "apis": [{"name": "shop.Orders"}],
        "usage": {"rules": [{"selector": "*", "allow_unregistered_calls": True}]},
        "backend": {"rules": [{"selector": "*", "address": backend.replace("https", "grpcs")}]},
    }


def client(kind, sandbox):
    """One of Google's generated clients, pointed at the sandbox."""
    options = {"api_endpoint": sandbox.url}
    return kind(transport="rest", credentials=AnonymousCredentials(), client_options=options)


def finish(sandbox, operation):
    sandbox.advance(60)
    done = sandbox.call("GET", f"/v1/{operation['name']}")
    assert done["done"]
    return done


def create_service(sandbox, name=NAME, status=200):
    body = {"serviceName": name, "producerProjectId": "acme"}
    return sandbox.call("POST", "/v1/services", body, status=status)


def source(document):
    """The body of a `configs:submit` call; a gRPC config gets its descriptor."""
    files = [("api.yaml", "OPEN_API_YAML", json.dumps(document).encode())]
    if "apis" in document:
        files = [
            ("api.yaml", "SERVICE_CONFIG_YAML", files[0][2]),
            ("api.pb", "FILE_DESCRIPTOR_SET_PROTO", descriptor()),
        ]
    listed = [
        {"filePath": path, "fileType": kind, "fileContents": base64.b64encode(data).decode()}
        for path, kind, data in files
    ]
    return {"configSource": {"files": listed}}


def submit(sandbox, document):
    """Create the service if need be, and return the new config's ID."""
    if sandbox.request("GET", SERVICE).status == 403:
        finish(sandbox, create_service(sandbox))
    started = sandbox.call("POST", f"{SERVICE}/configs:submit", source(document))
    return finish(sandbox, started)["response"]["serviceConfig"]["id"]


def roll_out(sandbox, config_id):
    body = {"trafficPercentStrategy": {"percentages": {config_id: 100}}}
    return sandbox.call("POST", f"{SERVICE}/rollouts", body)

"""Small API documents for the tests of the sandbox's Endpoints."""

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet

NAME = "orders.endpoints.acme.cloud.goog"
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

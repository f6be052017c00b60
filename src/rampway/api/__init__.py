"""From an OpenAPI document or gRPC service config to what Cloud Endpoints is given."""

from rampway.api.live import differences, digest_of, routes_of
from rampway.api.model import Backend, Config, ConfigFile, Rewrite, Route, Source
from rampway.api.rendering import render

__all__ = [
    "Backend",
    "Config",
    "ConfigFile",
    "Rewrite",
    "Route",
    "Source",
    "differences",
    "digest_of",
    "render",
    "routes_of",
]

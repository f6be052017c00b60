"""Where OpenAPI 2 and OpenAPI 3 keep the same things."""

from typing import Any
from urllib.parse import urlsplit

from google.api.auth_pb2 import AuthProvider  # type: ignore[import-untyped]
from google.api.backend_pb2 import BackendRule  # type: ignore[import-untyped]
from google.api.endpoint_pb2 import Endpoint  # type: ignore[import-untyped]
from google.api.metric_pb2 import MetricDescriptor  # type: ignore[import-untyped]
from google.api.quota_pb2 import QuotaLimit  # type: ignore[import-untyped]

from rampway.sandbox.endpoints.convert.common import Json, Report, as_proto, check_backend


class OpenApi2:
    strict = False
    """Whether doubtful security settings are errors, not warnings."""

    def __init__(self, document: Json, path: str, report: Report) -> None:
        self.document, self.path, self.report = document, path, report

    def address(self) -> tuple[str, str]:
        """The service's name and base path."""
        for value in (self.document["swagger"], self.document["info"]["version"]):
            if not isinstance(value, str):
                self.report.stop(
                    "Invalid OpenAPI file. Please fix the schema errors:\nerror: instance type "
                    '(number) does not match any allowed primitive type (allowed: ["string"])',
                    self.path,
                )
        return self.document.get("host", ""), self.document.get("basePath", "")

    def endpoints(self) -> list[Json]:
        listed = self.document.get("x-google-endpoints", ())
        return [self._proto(entry, Endpoint(), "x-google-endpoints") for entry in listed]

    def allows_all(self) -> bool:
        allow = str(self.document.get("x-google-allow", "configured")).lower()
        if allow not in ("all", "configured"):
            self.report.error(
                f"Only allowed values for x-google-allow are all|configured. Value '{allow}' "
                "is not allowed.",
                self.path,
            )
        return allow == "all"

    def schemes(self) -> Json:
        return self.document.get("securityDefinitions") or {}

    def provider(self, name: str, scheme: Json) -> Json:
        fields = {
            "id": name,
            "issuer": scheme.get("x-google-issuer", scheme.get("x-issuer")),
            "jwksUri": scheme.get("x-google-jwks_uri", scheme.get("x-jwks_uri")),
            "audiences": scheme.get("x-google-audiences"),
            "jwtLocations": scheme.get("x-google-jwt-locations"),
        }
        return self._proto(fields, AuthProvider(), "x-google-issuer")

    def backend(self, value: Any, translation: str, location: str) -> Json:
        """A backend rule, with the defaults that Google fills in."""
        rule = as_proto(value, BackendRule(), "Extension x-google-backend", location, self.report)
        check_backend(rule, location, self.report)
        if "address" in rule:
            rule.setdefault("pathTranslation", translation)
            if "disableAuth" not in rule:
                rule.setdefault("jwtAudience", rule["address"])
        elif "jwtAudience" not in rule:
            rule.setdefault("disableAuth", True)
        return rule

    def quota(self) -> tuple[list[Json], list[Json]]:
        """The metrics and their limits."""
        management = self.document.get("x-google-management", {})
        return self._quota(management.get("metrics", ()), management.get("quota", {}).get("limits"))

    def costs(self, operation: Json) -> Json:
        return dict(operation.get("x-google-quota", {}).get("metricCosts", {}))

    def _quota(self, metrics: Any, limits: Any) -> tuple[list[Json], list[Json]]:
        return (
            [self._proto(metric, MetricDescriptor(), "for metrics") for metric in metrics],
            [self._proto(limit, QuotaLimit(), "for quota") for limit in limits or ()],
        )

    def _proto(self, value: Any, message: Any, extension: str) -> Json:
        return as_proto(value, message, f"Extension {extension}", self.path, self.report)


class OpenApi3(OpenApi2):
    strict = True

    def address(self) -> tuple[str, str]:
        if not str(self.document["openapi"]).startswith(("3.0", "3.1")):
            self.report.stop("Only OpenAPI 2.0, 3.0 and 3.1 are supported.", self.path)
        url = urlsplit(self._server()["url"])
        if not url.netloc or ":" in url.netloc:
            self.report.stop("The server's URL must be absolute and have no port.", self.path)
        return url.netloc, url.path

    def endpoints(self) -> list[Json]:
        settings = self._server()["x-google-endpoint"] or {}
        return [
            {"name": self.address()[0]} | self._proto(settings, Endpoint(), "x-google-endpoint")
        ]

    def allows_all(self) -> bool:
        if "x-google-allow" in self.document:
            self.report.error("x-google-allow is not supported in OpenAPI 3.", self.path)
        return False

    def schemes(self) -> Json:
        return self.document.get("components", {}).get("securitySchemes") or {}

    def provider(self, name: str, scheme: Json) -> Json:
        fields = {**scheme.get("x-google-auth", {}), "id": name}
        if isinstance(fields.get("audiences"), list):
            fields["audiences"] = ",".join(fields["audiences"])
        return self._proto(fields, AuthProvider(), "x-google-auth")

    def backend(self, value: Any, translation: str, location: str) -> Json:
        backends = self._management().get("backends", {})
        if not isinstance(value, str) or value not in backends:
            self.report.stop(
                "x-google-backend must name a backend in x-google-api-management.", location
            )
        return super().backend(backends[value], translation, location)

    def quota(self) -> tuple[list[Json], list[Json]]:
        management = self._management()
        metrics = [
            {"name": name, "valueType": "INT64", "metricKind": "DELTA"} | (metric or {})
            for name, metric in management.get("metrics", {}).items()
        ]
        limits = [
            {
                "unit": "1/min/{project}",
                **limit,
                "name": name,
                "values": {"STANDARD": limit["values"]},
            }
            for name, limit in management.get("quota", {}).get("limits", {}).items()
        ]
        return self._quota(metrics, limits)

    def costs(self, operation: Json) -> Json:
        return dict(operation.get("x-google-quota", self.document.get("x-google-quota")) or {})

    def _management(self) -> Json:
        return self.document.get("x-google-api-management") or {}

    def _server(self) -> Json:
        servers: list[Json] = self.document.get("servers", [])
        marked = [server for server in servers if "x-google-endpoint" in server]
        if len(marked) != 1:
            self.report.stop("Exactly one server must have x-google-endpoint.", self.path)
        return marked[0]

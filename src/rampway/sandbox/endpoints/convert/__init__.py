"""Turn the files of a `configs:submit` call into a `google.api.Service`.

The rules follow Google's open converter (googleapis/api-compiler), the limits in the Endpoints
manual, and the generated examples in GoogleCloudPlatform/esp-v2.
"""

from rampway.sandbox.endpoints.convert.common import Json, Rejected, Report, SourceFile
from rampway.sandbox.endpoints.convert.grpc import from_grpc
from rampway.sandbox.endpoints.convert.openapi import from_openapi

__all__ = ["Rejected", "SourceFile", "convert"]


def convert(files: list[SourceFile]) -> tuple[Json, list[Json]]:
    """Return the service config and the warnings, or raise Rejected."""
    report = Report()
    documents = [file for file in files if file.type.startswith("OPEN_API")]
    if documents and len(documents) < len(files):
        report.stop("OpenAPI files cannot be mixed with files of other types.")
    try:
        config = from_openapi(documents, report) if documents else from_grpc(files, report)
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        # Stands in for Google's check against the JSON schema: a list where a mapping belongs.
        report.stop(f"Invalid file. Please fix the schema errors: {error}")
    report.check()
    defaults: Json = {
        "authentication": {},
        "systemParameters": {},
        "control": {"environment": "servicecontrol.googleapis.com"},
        "endpoints": [{"name": config["name"]}],
        "configVersion": 3,
    }
    return defaults | config, report.diagnostics

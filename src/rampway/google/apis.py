"""Service Usage: which APIs are enabled in the project."""

from collections.abc import Iterable

from google.cloud.service_usage_v1 import ServiceUsageClient, State

from rampway.google.connection import Connection
from rampway.google.errors import Denied
from rampway.google.typed import ONCE, TypedAdapter, started


class Apis(TypedAdapter):
    host = "serviceusage.googleapis.com"
    read_role = "roles/serviceusage.serviceUsageViewer"
    write_role = "roles/serviceusage.serviceUsageAdmin"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._client = self._open(ServiceUsageClient)

    def disabled(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if not self._is_enabled(name)}

    def enable(self, name: str) -> None:
        what = f"enable {name}"
        future = self._write(what, lambda: self._client.enable_service(self._request(name), **ONCE))
        self._finish(what, started(future))

    def _is_enabled(self, name: str) -> bool:
        try:
            found = self._find(
                f"check whether {name} is enabled",
                lambda: self._client.get_service(self._request(name), **ONCE),
            )
        except Denied as error:
            # An Endpoints service that does not exist yet answers 403.
            if name.endswith(".googleapis.com") or error.api_disabled or error.http_status != 403:
                raise
            return False
        return found is not None and found.state == State.ENABLED

    def _request(self, name: str) -> dict[str, str]:
        return {"name": f"projects/{self._project}/services/{name}"}

"""Cloud Logging: Cloud Run's request log, which shows failures minutes before the metrics do."""

from datetime import datetime

from rampway.errors import Problem
from rampway.google.calls import literal, timestamp
from rampway.google.connection import Connection
from rampway.google.discovery import DiscoveryAdapter, collection
from rampway.google.errors import Unavailable
from rampway.google.quota import LOG_READS, budget


class Logs(DiscoveryAdapter):
    host = "logging.googleapis.com"
    read_role = "roles/logging.viewer"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._entries = collection("logging", "v2", "entries")

    def failures(
        self, service: str, since: float, limit: int, *, exclude_user_agent: str
    ) -> list[tuple[float, str, int]]:
        """(time, revision, status) of requests answered with 401 or above, newest first.

        One call and no retry: a whole project may make only 60 a minute.
        """
        reads = budget(LOG_READS, self._connection.endpoint(self.host), self._project)
        if not reads.try_spend(self._clock, f"{self._region}/{service}"):
            raise Unavailable(Problem(f"it is not the turn of {service} to read the request log"))
        log = f"projects/{self._project}/logs/run.googleapis.com%2Frequests"
        conditions = [
            'resource.type="cloud_run_revision"',
            f"resource.labels.service_name={literal(service)}",
            f"resource.labels.location={literal(self._region)}",
            f"logName={literal(log)}",
            "httpRequest.status>=401",
            f"timestamp>={literal(timestamp(since))}",
            f"NOT httpRequest.userAgent={literal(exclude_user_agent)}",
        ]
        request = self._entries.list(
            body={
                "resourceNames": [f"projects/{self._project}"],
                "filter": " AND ".join(conditions),
                "orderBy": "timestamp desc",
                "pageSize": limit,
            }
        )
        what = f"read the request log of {service}"
        reply = self._read(what, lambda: self._execute(request), attempts=1)
        return [
            (
                datetime.fromisoformat(entry["timestamp"]).timestamp(),
                entry["resource"]["labels"].get("revision_name", ""),
                int(entry["httpRequest"]["status"]),
            )
            for entry in reply.get("entries", [])
        ]

"""Long-running operations of Service Management, Cloud Build and Artifact Registry."""

from dataclasses import dataclass

from rampway.sandbox.router import Router
from rampway.sandbox.wire import ApiError, Json, Request
from rampway.sandbox.world import World


def typed(message: str, body: Json) -> Json:
    """`body` as a google.protobuf.Any."""
    return {"@type": f"type.googleapis.com/{message}", **body}


@dataclass
class _Entry:
    body: Json
    project: str
    permission: str
    resource: str


class Operations:
    def __init__(self, world: World) -> None:
        self._world = world
        self._entries: dict[str, _Entry] = {}

    def add(self, body: Json, project: str, permission: str, resource: str = "") -> Json:
        """Serve `body`, as its owner later changes it, to callers with that permission."""
        self._entries[body["name"]] = _Entry(body, project, permission, resource)
        return body

    def get(self, request: Request) -> Json:
        name = request.decoded_path.removeprefix("/v1/")
        if name not in self._entries:
            raise ApiError("NOT_FOUND", f"Operation '{name}' not found.")
        entry = self._entries[name]
        self._world.project(entry.project).require_api(entry.permission.partition(".")[0])
        self._world.access.require(entry.permission, entry.project, entry.resource)
        return entry.body


def install(router: Router, world: World) -> None:
    get = world.part(Operations).get
    router.add(
        "GET", r"/v1/operations/{id:(?:services\.|serviceConfigs\.|rollouts\.|build/).+}", get
    )
    router.add("GET", "/v1/projects/{project}/locations/{location}/operations/{id}", get)

"""Cloud Storage buckets."""

import re
from dataclasses import dataclass, field

from rampway.sandbox.router import Router
from rampway.sandbox.wire import ApiError, Json, Reply, Request, page, timestamp
from rampway.sandbox.world import World

_NAME = re.compile(r"(?!goog)(?!.*google)[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]")
_REASONS = {
    "invalid": ("INVALID_ARGUMENT", 400),
    "forbidden": ("PERMISSION_DENIED", 403),
    "notFound": ("NOT_FOUND", 404),
    "conflict": ("ALREADY_EXISTS", 409),
    "conditionNotMet": ("FAILED_PRECONDITION", 412),
    "rateLimitExceeded": ("RESOURCE_EXHAUSTED", 429),
}


def refusal(reason: str, message: str) -> ApiError:
    status, code = _REASONS[reason]
    errors = [{"message": message, "domain": "global", "reason": reason}]
    return ApiError(status, message, code=code, errors=errors)


@dataclass
class Stored:
    metadata: Json
    contents: bytes


@dataclass
class Bucket:
    name: str
    project: str
    metadata: Json
    objects: dict[str, Stored] = field(default_factory=dict)
    written: dict[str, float] = field(default_factory=dict)  # when, by object name

    @property
    def resource(self) -> str:
        return f"buckets/{self.name}"


class Buckets:
    def __init__(self, world: World) -> None:
        self._world = world
        self.by_name: dict[str, Bucket] = {}

    def open(self, name: str, permission: str = "") -> Bucket:
        if name not in self.by_name:
            raise refusal("notFound", "The specified bucket does not exist.")
        bucket = self.by_name[name]
        self._admit(bucket.project, permission, bucket.resource)
        return bucket

    def create(self, request: Request) -> Json:
        project = self._project(request, "storage.buckets.create")
        name = request.json.get("name", "")
        if not _NAME.fullmatch(name):
            raise refusal("invalid", f"Invalid bucket name: '{name}'")
        if name in self.by_name and self.by_name[name].project == project:
            raise refusal(
                "conflict",
                "Your previous request to create the named bucket succeeded "
                "and you already own it.",
            )
        if name in self.by_name:
            raise refusal("conflict", "The requested bucket name is not available.")
        metadata = {
            "storageClass": "STANDARD",
            **{key: value for key, value in request.json.items() if value is not None},
            "kind": "storage#bucket",
            "id": name,
            "projectNumber": self._world.project(project).number,
            "metageneration": "1",
            "location": (request.json.get("location") or "US").upper(),
            "timeCreated": timestamp(self._world.now),
        }
        self.by_name[name] = Bucket(name, project, metadata)
        return metadata

    def get(self, request: Request) -> Json:
        return self.open(request.params["bucket"], "storage.buckets.get").metadata

    def delete(self, request: Request) -> Reply:
        bucket = self.open(request.params["bucket"], "storage.buckets.delete")
        if bucket.objects:
            raise refusal("conflict", "The bucket you tried to delete is not empty.")
        del self.by_name[bucket.name]
        self._world.access.forget(bucket.resource)
        return Reply(204)

    def list_buckets(self, request: Request) -> Json:
        project = self._project(request, "storage.buckets.list")
        found = [
            bucket.metadata
            for name, bucket in sorted(self.by_name.items())
            if bucket.project == project and name.startswith(request.arg("prefix"))
        ]
        return {"kind": "storage#buckets", **page(request, "items", found, size="maxResults")}

    def test_permissions(self, request: Request) -> Json:
        bucket, wanted = self.open(request.params["bucket"]), request.query.get("permissions", [])
        held = self._world.access.held(wanted, bucket.project, bucket.resource)
        return {"kind": "storage#testIamPermissionsResponse", **held}

    def get_policy(self, request: Request) -> Json:
        bucket = self.open(request.params["bucket"], "storage.buckets.getIamPolicy")
        return {"kind": "storage#policy", **self._world.access.policy(bucket.resource)}

    def set_policy(self, request: Request) -> Json:
        bucket = self.open(request.params["bucket"], "storage.buckets.setIamPolicy")
        policy = self._world.access.set_policy(bucket.resource, request.json)
        return {"kind": "storage#policy", **policy}

    def _project(self, request: Request, permission: str) -> str:
        if not request.arg("project"):
            raise refusal("invalid", "Required parameter: project")
        project = self._world.project(request.arg("project")).id
        self._admit(project, permission)
        return project

    def _admit(self, project: str, permission: str, resource: str = "") -> None:
        self._world.project(project).require_api("storage")
        access = self._world.access
        if permission and not access.allows(access.caller, permission, project, resource):
            raise refusal(
                "forbidden",
                f"{access.caller.partition(':')[2]} does not have {permission} access. "
                f"Permission '{permission}' denied on resource (or it may not exist).",
            )


def install(router: Router, world: World) -> None:
    buckets, one = world.part(Buckets), "/storage/v1/b/{bucket}"
    router.add("POST", "/storage/v1/b", buckets.create)
    router.add("GET", "/storage/v1/b", buckets.list_buckets)
    router.add("GET", one, buckets.get)
    router.add("DELETE", one, buckets.delete)
    router.add("GET", one + "/iam", buckets.get_policy)
    router.add("PUT", one + "/iam", buckets.set_policy)
    router.add("GET", one + "/iam/testPermissions", buckets.test_permissions)

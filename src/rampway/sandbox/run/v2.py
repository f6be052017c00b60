"""The Cloud Run Admin API, v2, and the IAM routes that v1 shares with it."""

from rampway.sandbox.hooks import ServiceKey
from rampway.sandbox.router import Router
from rampway.sandbox.run import shapes
from rampway.sandbox.run.model import Revision, Service, path_of
from rampway.sandbox.run.store import Run, Write, not_found
from rampway.sandbox.wire import ApiError, Json, Request, page
from rampway.sandbox.world import World


def install(router: Router, world: World) -> None:
    api = _Api(world)
    location = "/projects/{project}/locations/{region}"
    services = f"/v2{location}/services"
    router.add("POST", services, api.create)
    router.add("GET", services, api.list_services)
    router.add("GET", services + "/{service}", api.get)
    router.add("PATCH", services + "/{service}", api.patch)
    router.add("DELETE", services + "/{service}", api.delete)
    router.add("GET", services + "/{service}/revisions", api.list_revisions)
    router.add("GET", services + "/{service}/revisions/{revision}", api.get_revision)
    router.add("DELETE", services + "/{service}/revisions/{revision}", api.delete_revision)
    router.add("GET", f"/v2{location}/operations/{{id}}", api.get_operation)
    for version in ("/v1", "/v2"):
        service = version + location + "/services/{service}"
        router.add("GET", service + ":getIamPolicy", api.get_policy)
        router.add("POST", service + ":setIamPolicy", api.set_policy)
        router.add("POST", service + ":testIamPermissions", api.test_permissions, api="run")


def _key(request: Request) -> ServiceKey:
    params = request.params
    return ServiceKey(params["project"], params["region"], params.get("service", ""))


class _Api:
    def __init__(self, world: World) -> None:
        self._world = world
        self._run = world.part(Run)

    def _admit(self, request: Request, permission: str) -> ServiceKey:
        self._run.admit(_key(request), permission)
        return _key(request)

    def create(self, request: Request) -> Json:
        key = self._admit(request, "run.services.create")._replace(name=request.arg("serviceId"))
        write = Write(shapes.intent(request.json), dry_run=request.flag("validateOnly"))
        operation = self._run.create(key, write)[1]
        return {**operation, "response": operation["metadata"]}  # although it is not done

    def list_services(self, request: Request) -> Json:
        services = self._run.in_region(self._admit(request, "run.services.list"))
        return page(request, "services", [self._run.view(service) for service in services])

    def get(self, request: Request) -> Json:
        return self._run.view(self._run.service(self._admit(request, "run.services.get")))

    def patch(self, request: Request) -> Json:
        key = self._admit(request, "run.services.update")
        write = Write(
            shapes.intent(request.json),
            dry_run=request.flag("validateOnly"),
            force_revision=request.flag("forceNewRevision"),
        )
        if key not in self._run.services and request.flag("allowMissing"):
            self._world.access.require("run.services.create", key.project)
            return self._run.create(key, write)[1]
        service = self._run.service(key)
        mask = ",".join(request.query.get("updateMask", request.query.get("update_mask", [])))
        paths = [path.strip() for path in mask.split(",") if path.strip() not in ("", "*")]
        if paths:
            write.spec = shapes.apply_mask(service.spec, write.spec, paths)
        if self._etag_counts(paths):
            write.version = request.json.get("etag")
        return self._run.update(service, write)[1]

    def _etag_counts(self, paths: list[str]) -> bool:
        switches = self._world.switches
        if not paths:
            return switches["run.etag_counts_without_mask"]
        has_template = any(path.partition(".")[0] == "template" for path in paths)
        return "etag" in paths and (not has_template or switches["run.etag_counts_with_template"])

    def delete(self, request: Request) -> Json:
        service = self._run.service(self._admit(request, "run.services.delete"))
        return self._run.delete(service, request.flag("validateOnly"))

    def list_revisions(self, request: Request) -> Json:
        key = self._admit(request, "run.revisions.list")
        services = [s for s in self._run.in_region(key) if key.name in ("-", s.key.name)]
        found = [(s, revision) for s in services for revision in reversed(s.revisions.values())]
        reply = page(request, "revisions", found)
        if "revisions" in reply:
            reply["revisions"] = [r.view(s.is_routed(r.name)) for s, r in reply["revisions"]]
        return reply

    def _revision(self, request: Request, permission: str) -> tuple[Service, Revision]:
        key, name = self._admit(request, permission), request.params["revision"]
        service = self._run.services.get(key)
        if service is None or name not in service.revisions:
            raise not_found(key, name, "REVISION")
        return service, service.revisions[name]

    def get_revision(self, request: Request) -> Json:
        service, revision = self._revision(request, "run.revisions.get")
        return revision.view(service.is_routed(revision.name))

    def delete_revision(self, request: Request) -> Json:
        service, revision = self._revision(request, "run.revisions.delete")
        return self._run.delete_revision(service, revision, request.flag("validateOnly"))

    def get_operation(self, request: Request) -> Json:
        key, ident = self._admit(request, "run.operations.get"), request.params["id"]
        name = f"projects/{key.project}/locations/{key.region}/operations/{ident}"
        if name not in self._run.operations:
            raise ApiError("NOT_FOUND", ident)
        return self._run.operations[name]

    def get_policy(self, request: Request) -> Json:
        return self._world.access.policy(path_of(self._admit(request, "run.services.getIamPolicy")))

    def set_policy(self, request: Request) -> Json:
        service = self._run.service(self._admit(request, "run.services.setIamPolicy"))
        return self._world.access.set_policy(service.path, request.json.get("policy", {}))

    def test_permissions(self, request: Request) -> Json:
        key = _key(request)
        asked = request.json.get("permissions", [])
        return self._world.access.held(asked, key.project, path_of(key))

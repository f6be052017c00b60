"""Managed services: who may own a name, and a service's life from creation to undeletion."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from rampway.sandbox.domains.ownership import Ownership
from rampway.sandbox.endpoints.operations import Operations, typed
from rampway.sandbox.endpoints.run_view import service_at
from rampway.sandbox.router import Router
from rampway.sandbox.wire import ApiError, Json, Request, invalid, page, timestamp
from rampway.sandbox.world import World

API = "google.api.servicemanagement.v1"
_LABEL = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
_HELD_SECONDS = 30 * 24 * 3600
_KEPT_ROLLOUTS = 100


@dataclass
class Service:
    name: str
    project: str
    active: bool = False
    deleted_at: float | None = None
    configs: dict[str, Json] = field(default_factory=dict)  # by ID, oldest first
    rollouts: list[Json] = field(default_factory=list)  # newest first
    live: Json | None = None  # the config of the last rollout to succeed
    polled: Json | None = None  # the same, once proxies in managed mode have seen it
    _issued: Counter[str] = field(default_factory=Counter)

    @property
    def resource(self) -> str:
        return f"services/{self.name}"

    def view(self) -> Json:
        return {"serviceName": self.name, "producerProjectId": self.project}

    def next_id(self, kind: str, now: float) -> str:
        """Configs and rollouts each count from r0 every day."""
        day = timestamp(now)[:10]
        self._issued[kind + day] += 1
        return f"{day}r{self._issued[kind + day] - 1}"

    def add_rollout(self, now: float, fields: Json) -> Json:
        for earlier in self.rollouts:
            if earlier["status"] == "IN_PROGRESS":
                earlier["status"] = "CANCELLED"
        rollout = {
            "rolloutId": fields.get("rolloutId") or self.next_id("rollout", now),
            "createTime": timestamp(now),
            "serviceName": self.name,
        }
        self.rollouts = [fields | rollout, *self.rollouts][:_KEPT_ROLLOUTS]
        return self.rollouts[0]


class Services:
    def __init__(self, world: World) -> None:
        self._world = world
        self.by_name: dict[str, Service] = {}
        self._operations: dict[str, list[Json]] = {}  # by service, oldest first
        world.durations["endpoints.service"] = 30.0
        world.switches["endpoints.run_app_names_refused"] = False

    def open(self, name: str, verb: str) -> Service:
        """The service, if the caller may `verb` it. Missing and forbidden look the same."""
        service = self.by_name.get(name)
        if service:
            self._world.project(service.project).require_api("servicemanagement")
        if not (service and service.active and self.allows(self._world.access.caller, "get", name)):
            raise _hidden(name)
        self._require(verb, service)
        return service

    def allows(self, member: str, verb: str, name: str) -> bool:
        service = self.by_name.get(name)
        if service is None or not service.active:
            return False
        permission = f"servicemanagement.services.{verb}"
        return self._world.access.allows(member, permission, service.project, service.resource)

    def can_be_enabled(self, name: str) -> bool:
        service = self.by_name.get(name)
        return bool(service and service.active and service.live)

    def start(self, service: Service, name: str, duration: str, finish: Callable[[], Json]) -> Json:
        """An operation. `finish` does its work later, and gives its `response` or `error`."""
        metadata = {"resourceNames": [service.resource], "startTime": timestamp(self._world.now)}
        body: Json = {
            "name": f"operations/{name}",
            "metadata": typed(f"{API}.OperationMetadata", metadata),
        }
        self._world.after(duration, lambda: body.update(finish(), done=True))
        self._operations.setdefault(service.name, []).append(body)
        permission = "servicemanagement.services.get"
        return self._world.part(Operations).add(body, service.project, permission, service.resource)

    def list_operations(self, request: Request) -> Json:
        terms = dict(re.findall(r"(\w+)\s*=\s*\"?([\w.-]+)", request.arg("filter")))
        if "serviceName" not in terms:
            raise invalid("The filter must name a service: serviceName=NAME.")
        found = self._operations[self.open(terms["serviceName"], "get").name][::-1]
        if "status" in terms:
            found = [each for each in found if ("done" in each) == (terms["status"] == "done")]
        return page(request, "operations", found)

    def create(self, request: Request) -> Json:
        name = request.json.get("serviceName", "")
        if not request.json.get("producerProjectId"):
            raise invalid("The field producerProjectId is required.")
        project = self._world.project(request.json["producerProjectId"])
        project.require_api("servicemanagement")
        self._world.access.require("servicemanagement.services.create", project.id)
        self._check_name(name, project.id)
        if held := self._held(name):
            if held.deleted_at is None:
                raise ApiError("ALREADY_EXISTS", f"Service '{name}' already exists.")
            raise ApiError(
                "FAILED_PRECONDITION",
                f"Service {name} has been deleted and will be purged after 30 days. To reuse "
                "this service, please undelete the service following "
                "https://cloud.google.com/service-infrastructure/docs/create-services#undeleting.",
            )
        service = self.by_name[name] = Service(name, project.id)
        response = typed(f"{API}.ManagedService", service.view())
        operation = self._change(service, True, response)
        operation["response"] = response  # Google sends it long before `done`
        return operation

    def get(self, request: Request) -> Json:
        return self.open(request.params["service"], "get").view()

    def list_services(self, request: Request) -> Json:
        project = request.arg("producerProjectId")
        if project:
            project = self._world.project(project).id
            self._world.project(project).require_api("servicemanagement")
            self._world.access.require("servicemanagement.services.list", project)
        found = [
            service.view()
            for name, service in sorted(self.by_name.items())
            if project in ("", service.project)
            and self.allows(self._world.access.caller, "get", name)
        ]
        return page(request, "services", found)

    def delete(self, request: Request) -> Json:
        service = self.open(request.params["service"], "delete")
        service.active, service.deleted_at = False, self._world.now
        service.add_rollout(self._world.now, {"status": "SUCCESS", "deleteServiceStrategy": {}})
        return self._change(service, False, typed("google.protobuf.Empty", {}))

    def undelete(self, request: Request) -> Json:
        service = self._held(request.params["service"])
        if service is None:
            raise _hidden(request.params["service"])
        self._world.project(service.project).require_api("servicemanagement")
        self._require("delete", service)
        if service.deleted_at is None:
            raise ApiError("FAILED_PRECONDITION", f"Service {service.name} is not deleted.")
        service.deleted_at = None
        response = typed(f"{API}.UndeleteServiceResponse", {"service": service.view()})
        return self._change(service, True, response)

    def get_policy(self, request: Request) -> Json:
        service = self.open(request.params["service"], "getIamPolicy")
        return self._world.access.policy(service.resource)

    def set_policy(self, request: Request) -> Json:
        service = self.open(request.params["service"], "setIamPolicy")
        return self._world.access.set_policy(service.resource, request.json.get("policy", {}))

    def test_permissions(self, request: Request) -> Json:
        service = self.open(request.params["service"], "get")
        wanted = request.json.get("permissions", [])
        return self._world.access.held(wanted, service.project, service.resource)

    def _change(self, service: Service, active: bool, response: Json) -> Json:
        def finish() -> Json:
            service.active = active
            return {"response": response}

        count = len(self._operations.get(service.name, ()))
        return self.start(service, f"services.{service.name}-{count}", "endpoints.service", finish)

    def _held(self, name: str) -> Service | None:
        service = self.by_name.get(name)
        if service and service.deleted_at and self._world.now > service.deleted_at + _HELD_SECONDS:
            self._world.access.forget(self.by_name.pop(name).resource)
        return self.by_name.get(name)

    def _require(self, verb: str, service: Service) -> None:
        permission = f"servicemanagement.services.{verb}"
        self._world.access.require(permission, service.project, service.resource)

    def _check_name(self, name: str, project: str) -> None:
        labels = name.split(".")
        if len(name) > 253 or len(labels) < 2 or not all(map(_LABEL.fullmatch, labels)):
            raise invalid(f"The service name '{name}' is not a valid DNS name.")
        if not self._owns(name, project):
            raise ApiError(
                "PERMISSION_DENIED",
                f"Ownership for domain name '{name}' on project '{project}' cannot be verified.",
            )

    def _owns(self, name: str, project: str) -> bool:
        if name.endswith(".run.app"):
            key = service_at(self._world, name)
            refused = self._world.switches["endpoints.run_app_names_refused"]
            return key is not None and key.project == project and not refused
        given = (f".{project}.cloud.goog", f".{project}.appspot.com", f"-dot-{project}.appspot.com")
        return f".{name}".endswith(given) or bool(self._world.part(Ownership).root_of(name))


def _hidden(name: str) -> ApiError:
    return ApiError("PERMISSION_DENIED", f"Service '{name}' not found or permission denied.")


def install(router: Router, world: World) -> None:
    services = world.part(Services)
    world.hooks.managed_service_exists = services.can_be_enabled
    one = "/v1/services/{service}"
    router.add("POST", "/v1/services", services.create)
    router.add("GET", "/v1/services", services.list_services)
    router.add("GET", "/v1/operations", services.list_operations)
    router.add("GET", one, services.get)
    router.add("DELETE", one, services.delete)
    router.add("POST", f"{one}:undelete", services.undelete)
    router.add("POST", f"{one}:getIamPolicy", services.get_policy)
    router.add("POST", f"{one}:setIamPolicy", services.set_policy)
    router.add("POST", f"{one}:testIamPermissions", services.test_permissions)

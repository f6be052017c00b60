"""Resource Manager, v1 and v3: a project and its IAM policy."""

from functools import partial

from rampway.sandbox.router import Router
from rampway.sandbox.wire import Json, Request
from rampway.sandbox.world import World

_CREATED = "2024-01-08T09:00:00Z"


def install(router: Router, world: World) -> None:
    def get_v1(request: Request) -> Json:
        project = world.project(request.params["project"])
        return {
            "projectNumber": project.number,
            "projectId": project.id,
            "lifecycleState": "ACTIVE",
            "name": project.id,
            "createTime": _CREATED,
        }

    def get_v3(request: Request) -> Json:
        project = world.project(request.params["project"])
        return {
            "name": f"projects/{project.number}",
            "projectId": project.id,
            "state": "ACTIVE",
            "displayName": project.id,
            "createTime": _CREATED,
        }

    def get_policy(request: Request) -> Json:
        return world.access.policy(f"projects/{request.params['project']}")

    def set_policy(request: Request) -> Json:
        policy = request.json.get("policy", {})
        return world.access.set_policy(f"projects/{request.params['project']}", policy)

    def test_permissions(request: Request) -> Json:
        return world.access.held(request.json.get("permissions", []), request.params["project"])

    add, needs = partial(router.add, api="cloudresourcemanager"), "resourcemanager.projects."
    for path, get in (("/v1/projects/{project}", get_v1), ("/v3/projects/{project}", get_v3)):
        add("GET", path, get, permission=needs + "get")
        add("POST", path + ":getIamPolicy", get_policy, permission=needs + "getIamPolicy")
        add("POST", path + ":setIamPolicy", set_policy, permission=needs + "setIamPolicy")
        add("POST", path + ":testIamPermissions", test_permissions)

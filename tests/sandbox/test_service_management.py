import json

import pytest
from google.cloud import servicemanagement_v1 as management

from tests.support.discovery import assert_matches
from tests.support.sandbox_apis import (
    NAME,
    SERVICE,
    client,
    create_service,
    finish,
    openapi,
    operation,
    roll_out,
    source,
    submit,
)


def matches(schema, body):
    assert_matches("servicemanagement", "v1", schema, body)
    return body


def test_googles_client_deploys_a_config_and_reads_its_source_back(sandbox):
    manager = client(management.ServiceManagerClient, sandbox)
    manager.create_service(service={"service_name": NAME, "producer_project_id": "acme"})
    sandbox.advance(60)
    text = json.dumps(openapi()).encode()
    files = [{"file_path": "a.yaml", "file_contents": text, "file_type": "OPEN_API_YAML"}]
    for _ in range(2):
        manager.submit_config_source(service_name=NAME, config_source={"files": files})
    ids = [config.id for config in manager.list_service_configs(service_name=NAME)]
    assert ids == ["2026-01-05r1", "2026-01-05r0"]
    full = manager.get_service_config({"service_name": NAME, "config_id": ids[0], "view": "FULL"})
    assert (
        management.ConfigFile.deserialize(full.source_info.source_files[0].value).file_contents
        == text
    )
    assert not manager.get_service_config(
        service_name=NAME, config_id=ids[0]
    ).source_info.source_files
    strategy = {"traffic_percent_strategy": {"percentages": {ids[0]: 100}}}
    manager.create_service_rollout(service_name=NAME, rollout=strategy)
    sandbox.advance(60)
    assert len(list(manager.list_service_rollouts(service_name=NAME, filter="status=SUCCESS"))) == 1


def test_a_service_is_hidden_until_its_creation_is_done(sandbox):
    started = matches("Operation", create_service(sandbox))
    assert started["name"] == f"operations/services.{NAME}-0"
    assert "response" in started
    assert "done" not in started
    sandbox.call("GET", SERVICE, status=403)
    create_service(sandbox, status=409)
    finish(sandbox, started)
    matches("ManagedService", sandbox.call("GET", SERVICE))
    listed = sandbox.call("GET", "/v1/services?producerProjectId=acme")
    assert len(matches("ListServicesResponse", listed)["services"]) == 1


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("api.example.com", 200),
        ("acme.appspot.com", 200),
        ("api.notexample.com", 403),
        ("orders.endpoints.other.cloud.goog", 403),
        ("orders-abcdefghij-ew.a.run.app", 403),
        ("Orders.endpoints.acme.cloud.goog", 400),
    ],
)
def test_a_name_must_be_the_callers(sandbox, name, status):
    create_service(sandbox, name, status)


def test_a_run_app_name_needs_its_cloud_run_service(sandbox):
    host = sandbox.deploy("acme", "us-east1", "gw", "nginx")["uri"].removeprefix("https://")
    sandbox.control("switches", {"endpoints.run_app_names_refused": True})
    create_service(sandbox, host, 403)
    sandbox.control("switches", {"endpoints.run_app_names_refused": False})
    create_service(sandbox, host)


def test_validation_and_refusals_store_nothing(sandbox):
    path = f"{SERVICE}/configs:submit"
    sandbox.call("POST", path, source(openapi()) | {"validateOnly": True}, status=403)
    submit(sandbox, openapi())
    finish(sandbox, sandbox.call("POST", path, source(openapi()) | {"validateOnly": True}))
    sandbox.call("POST", path, source(openapi(host="api.example.com")), status=400)
    bad = sandbox.call("POST", path, source(openapi({"/a/": {"get": operation("a")}})), status=400)
    assert "kind: ERROR" in bad["error"]["message"]
    listed = matches("ListServiceConfigsResponse", sandbox.call("GET", f"{SERVICE}/configs"))
    assert len(listed["serviceConfigs"]) == 1
    matches("Service", sandbox.call("GET", f"{SERVICE}/config?view=FULL"))


def test_a_chosen_id_is_used_once(sandbox):
    submit(sandbox, openapi())
    body = {"configSource": source(openapi())["configSource"] | {"id": "mine"}}
    sandbox.call("POST", f"{SERVICE}/configs:submit", body)
    sandbox.call("GET", f"{SERVICE}/configs/mine")
    sandbox.call("POST", f"{SERVICE}/configs:submit", body, status=409)


def test_a_new_rollout_cancels_an_unfinished_one(sandbox):
    config = submit(sandbox, openapi())
    first, second = roll_out(sandbox, config), roll_out(sandbox, config)
    assert "error" in finish(sandbox, first)
    assert "response" in matches("Operation", finish(sandbox, second))
    listed = matches("ListServiceRolloutsResponse", sandbox.call("GET", f"{SERVICE}/rollouts"))
    assert [rollout["status"] for rollout in listed["rollouts"]] == ["SUCCESS", "CANCELLED"]
    running = sandbox.call(
        "GET", f"/v1/operations?filter=serviceName={NAME}+AND+status=in_progress"
    )
    assert running == {}


def test_a_service_can_be_enabled_only_after_a_rollout(sandbox):
    config, enable = submit(sandbox, openapi()), f"/v1/projects/acme/services/{NAME}:enable"
    sandbox.call("POST", enable, status=403)
    finish(sandbox, roll_out(sandbox, config))
    sandbox.call("POST", enable)


def test_a_deleted_service_is_held_for_thirty_days(sandbox):
    config = submit(sandbox, openapi())
    finish(sandbox, sandbox.call("DELETE", SERVICE))
    sandbox.call("GET", SERVICE, status=403)
    assert create_service(sandbox, status=400)["error"]["status"] == "FAILED_PRECONDITION"
    finish(sandbox, sandbox.call("POST", f"{SERVICE}:undelete"))
    sandbox.call("GET", f"{SERVICE}/configs/{config}")
    assert "deleteServiceStrategy" in sandbox.call("GET", f"{SERVICE}/rollouts")["rollouts"][0]
    sandbox.call("DELETE", SERVICE)
    sandbox.advance(31 * 24 * 3600)
    create_service(sandbox)


def test_a_config_editor_updates_but_does_not_create(sandbox):
    submit(sandbox, openapi())
    sandbox.control("caller", roles=["servicemanagement.configEditor"])
    submit(sandbox, openapi())
    create_service(sandbox, "api.example.com", 403)
    sandbox.call("POST", f"{SERVICE}:getIamPolicy", status=403)
    sandbox.control("projects/acme", disabled_apis=["servicemanagement"])
    assert "SERVICE_DISABLED" in sandbox.request("GET", SERVICE).text

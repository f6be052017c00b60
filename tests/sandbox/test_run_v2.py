import json

import pytest
from google.api_core.exceptions import Conflict
from google.auth.credentials import AnonymousCredentials
from google.cloud import run_v2

from tests.support.discovery import assert_matches
from tests.support.sandbox_run import (
    ORDERS,
    SERVICES,
    canary,
    deploy,
    grant,
    patch,
    settled,
    target,
    template,
)

BACK = [target("old", 100)]


def shape(value):
    """Field names, nested. Labels are the user's, and the newer field is ours."""
    if isinstance(value, dict):
        return {k: shape(v) for k, v in value.items() if k not in ("labels", "sandboxNewerField")}
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


@pytest.fixture
def recorded(samples):
    return lambda name: json.loads((samples / "recorded" / f"run-v2-2026-{name}.json").read_text())


def serving(service):
    return {s["revision"]: s["percent"] for s in service["trafficStatuses"] if "percent" in s}


def secret_variable(secret, version="1"):
    return [{"name": "S", "valueSource": {"secretKeyRef": {"secret": secret, "version": version}}}]


def test_a_ready_service_has_the_recorded_shape_and_defaults(sandbox, recorded):
    service, real = deploy(sandbox), recorded("service-ready")
    assert shape(service) == shape(real)
    (ours,), (theirs,) = (each["template"]["containers"] for each in (service, real))
    assert {**ours, "image": ""} == {**theirs, "image": ""}


def test_a_missing_image_fails_late_and_stays_stored(sandbox, recorded):
    before = deploy(sandbox)
    after = deploy(sandbox, "v2-missing")
    assert shape(after) == shape(recorded("service-after-failed-update"))
    assert after["terminalCondition"]["reason"] == "REVISION_FAILED"
    assert after["observedGeneration"] == after["generation"] == "2"
    assert serving(after) == serving(before)
    newest, oldest = sandbox.call("GET", f"{ORDERS}/revisions")["revisions"]
    assert newest["name"] == after["latestCreatedRevision"]
    assert shape(oldest).keys() == shape(recorded("revision-ready")).keys()


def test_traffic_operations_have_the_recorded_shapes(sandbox, recorded):
    canary(sandbox, "v2", 5)
    pending = patch(sandbox, "traffic", traffic=BACK)
    real = recorded("traffic-operation-pending")
    assert pending.keys() == real.keys()
    for name in ("terminalCondition", "conditions", "reconciling"):
        assert shape(pending["metadata"][name]) == shape(real["metadata"][name])
    assert serving(pending["metadata"]) == {"orders-old": 95, "orders-new": 5}
    assert settled(sandbox)["etag"] == pending["metadata"]["etag"]
    done = sandbox.call("GET", f"/v2/{pending['name']}")
    assert done.keys() == recorded("traffic-operation-done").keys()
    assert done["response"]["latestReadyRevision"].endswith("/orders-new")

    missing = patch(sandbox, "traffic", traffic=[target("gone", 100)])
    assert serving(settled(sandbox)) == {"orders-old": 100}
    error = recorded("traffic-operation-failed-missing-revision")["error"]
    error["message"] = error["message"].replace("zigps-6b8297-00009-zzz", "orders-gone")
    assert sandbox.call("GET", f"/v2/{missing['name']}")["error"] == error


def test_another_services_revision_is_refused_as_recorded(sandbox, recorded):
    deploy(sandbox)
    traffic = [{"type": 2, "revision": "zigps-other-00001-abc", "percent": 100}]
    real = json.dumps(recorded("error-400-foreign-revision")).replace("zigps-6b8297", "orders")
    assert patch(sandbox, "traffic", 400, traffic=traffic) == json.loads(real)


def test_replies_match_the_discovery_document(sandbox):
    operation = sandbox.call(
        "POST", f"{SERVICES}?serviceId=other", {"template": template("x-crash")}
    )
    assert "response" in operation and "done" not in operation
    canary(sandbox, "v2", 0)
    for schema, path in {
        "GoogleCloudRunV2ListServicesResponse": SERVICES,
        "GoogleCloudRunV2ListRevisionsResponse": f"{SERVICES}/-/revisions",
        "GoogleLongrunningOperation": f"/v2/{operation['name']}",
        "GoogleIamV1Policy": f"{ORDERS}:getIamPolicy",
    }.items():
        assert_matches("run", "v2", schema, sandbox.call("GET", path))


def test_googles_client_moves_traffic_and_meets_a_stale_etag(sandbox):
    canary(sandbox, "v2", 5)
    options = {"api_endpoint": sandbox.url}
    client = run_v2.ServicesClient(
        transport="rest", credentials=AnonymousCredentials(), client_options=options
    )
    service, mask = client.get_service(name=ORDERS[4:]), {"paths": ["traffic", "etag"]}
    service.traffic[0].percent, service.traffic[1].percent = 0, 100
    client.update_service(service=service, update_mask=mask)
    assert serving(settled(sandbox)) == {"orders-new": 100}
    client.update_service(service=service, update_mask=mask)  # no change, so no check
    service.traffic[0].percent, service.traffic[1].percent = 100, 0
    with pytest.raises(Conflict):
        client.update_service(service=service, update_mask=mask)


@pytest.mark.parametrize(
    ("mask", "switches", "status"),
    [
        ("traffic", {}, 200),
        ("traffic,etag", {}, 409),
        ("template,traffic,etag", {}, 409),
        ("template,traffic,etag", {"run.etag_counts_with_template": False}, 200),
        ("", {}, 409),
        ("", {"run.etag_counts_without_mask": False}, 200),
    ],
)
def test_when_a_stale_etag_counts(sandbox, mask, switches, status):
    service = canary(sandbox, "v2", 5)
    sandbox.control("switches", switches)
    reply = patch(sandbox, mask, status, template=service["template"], traffic=BACK, etag="stale")
    assert reply.get("error", {}).get("status") == ("ABORTED" if status == 409 else None)


def test_masks_reach_inside_and_unknown_fields_are_kept(sandbox):
    deploy(sandbox, template={"futureField": {"on": True}}, labels={"team": "a"})
    body = {"template": {"scaling": {"maxInstanceCount": 3}, "timeout": "1s"}}
    patch(sandbox, "template.scaling.max_instance_count,labels", **body)
    service = settled(sandbox)
    assert service["template"]["futureField"] == {"on": True}
    assert service["template"]["scaling"] == {"maxInstanceCount": 3}
    assert service["template"]["timeout"] == "300s"
    assert "labels" not in service


def test_no_mask_replaces_everything_and_resources_lose_cpu_idle(sandbox):
    canary(sandbox, "v2", 5)
    patch(sandbox, "", template=template("v3", resources={"limits": {"cpu": "1"}}))
    service = settled(sandbox)
    assert serving(service) == {service["latestCreatedRevision"].rpartition("/")[2]: 100}
    resources = service["template"]["containers"][0]["resources"]
    assert resources == {"limits": {"cpu": "1", "memory": "512Mi"}}


def test_only_a_changed_or_forced_template_makes_a_revision(sandbox):
    first = deploy(sandbox)["latestCreatedRevision"]
    assert deploy(sandbox, labels={"a": "b"})["latestCreatedRevision"] == first
    sandbox.call("PATCH", f"{ORDERS}?forceNewRevision=true", {"template": template()})
    assert settled(sandbox)["latestCreatedRevision"] != first


def test_a_revision_name_cannot_be_reused(sandbox):
    canary(sandbox, "v2", 5)
    refused = patch(sandbox, "template.containers", 409, template=template("v3"))
    assert refused["error"]["status"] == "ALREADY_EXISTS"
    sandbox.control("switches", {"run.named_template_refuses_other_writes": True})
    patch(sandbox, "traffic", 409, traffic=BACK)


def test_a_leftover_tag_on_a_failed_revision_fails_later_writes(sandbox):
    failed = canary(sandbox, "v2-crash", 0)
    assert failed["terminalCondition"]["revisionReason"] == "HEALTH_CHECK_CONTAINER_ERROR"
    patch(sandbox, "template", template=template("v3"))
    assert "orders-new" in settled(sandbox)["terminalCondition"]["message"]
    patch(sandbox, "traffic", traffic=BACK)
    service = settled(sandbox)
    assert service["terminalCondition"]["state"] == "CONDITION_SUCCEEDED"
    assert service["latestReadyRevision"].endswith("/orders-old")
    ready, active, *_ = sandbox.call("GET", f"/v2/{service['latestCreatedRevision']}")["conditions"]
    assert (ready["state"], ready["revisionReason"]) == ("CONDITION_SUCCEEDED", "RETIRED")
    assert active["state"] == "CONDITION_FAILED"


@pytest.mark.parametrize(("on", "state"), [(True, "FAILED"), (False, "SUCCEEDED")])
def test_a_failed_template_may_taint_a_traffic_write_that_works(sandbox, on, state):
    sandbox.control("switches", {"run.failed_template_fails_later_writes": on})
    canary(sandbox, "v2-crash", 0)
    patch(sandbox, "traffic", traffic=[target("old", 100, tag="good")])
    service = settled(sandbox)
    assert service["terminalCondition"]["state"] == f"CONDITION_{state}"
    assert service["trafficStatuses"][0]["tag"] == "good"


def test_a_failed_first_deploy_shows_all_traffic_but_no_url(sandbox):
    service = deploy(sandbox, "v1-crash")
    assert service["trafficStatuses"][0]["percent"] == 100
    assert "uri" not in service


def test_validate_only_changes_nothing_and_cannot_be_polled(sandbox):
    before, writes = deploy(sandbox), len(sandbox.writes())
    operation = sandbox.call("PATCH", f"{ORDERS}?validateOnly=true", {"template": template("v2")})
    assert operation["metadata"]["template"]["timeout"] == "300s"
    sandbox.call("GET", f"/v2/{operation['name']}", status=404)
    assert (settled(sandbox), len(sandbox.writes())) == (before, writes)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"traffic": [target("a", 90)]}, "add to 90"),
        ({"traffic": [target("a", 100, tag="ab")]}, "at least 3"),
        ({"traffic": [target("a", 100, tag="t" * 41)]}, "46"),
        ({"annotations": {"run.googleapis.com/secrets": "a:b"}}, "system annotations"),
        ({"labels": {"team": "Sales"}}, "label rules"),
        ({"template": {**template(), "revision": "other-1"}}, "prefixed by 'orders-'"),
        ({"template": template(env=[{"name": "PORT", "value": "1"}])}, "reserved"),
        ({"template": template(env=[{"name": "N", "value": 1}])}, "TYPE_STRING"),
        ({"template": template(resources={"limits": {"memory": "8Gi"}})}, "For 1 CPU"),
        ({"template": template(volumeMounts=[{"name": "v"}])}, "not defined"),
        ({"template": {"containers": "x"}}, "wrong type"),
        ({"template": {}}, "exactly one container"),
        ({"ingress": 9}, "Invalid value"),
    ],
)
def test_bad_services_are_refused_at_once(sandbox, body, complaint):
    body = {"template": template(), **body}
    refused = sandbox.call("POST", f"{SERVICES}?serviceId=orders", body, status=400)
    assert complaint in refused["error"]["message"]
    assert sandbox.call("GET", SERVICES) == {}


def test_a_missing_service_has_no_revisions_and_an_empty_policy(sandbox):
    sandbox.call("GET", ORDERS, status=404)
    assert sandbox.call("GET", f"{ORDERS}/revisions") == {}
    assert sandbox.call("GET", f"{ORDERS}:getIamPolicy") == {"etag": "ACAB"}


def test_deleting_a_tagged_revision_leaves_a_tag_that_breaks_writes(sandbox):
    canary(sandbox, "v2", 0)
    for name in ("orders-old", "orders-new"):  # one serves, the other is the latest
        sandbox.call("DELETE", f"{ORDERS}/revisions/{name}", status=400)
    patch(sandbox, "template", template=template("v3"))
    settled(sandbox)
    sandbox.call("DELETE", f"{ORDERS}/revisions/orders-new")
    patch(sandbox, "labels", labels={"a": "b"})
    assert "does not exist or is deleted" in settled(sandbox)["terminalCondition"]["message"]


def test_a_revision_needs_a_secret_that_exists_and_that_it_may_read(sandbox):
    def outcome(tag):
        service = deploy(sandbox, template=template(tag, env=secret_variable("db")))
        return service["terminalCondition"].get("message", "ready")

    assert "not found" in outcome("v1")
    sandbox.add_secret("acme", "db")
    account = sandbox.control("projects/acme", default_account_roles=[])["default_account"]
    secret = "/v1/projects/acme/secrets/db"
    grant(sandbox, secret, "secretmanager.secretAccessor", f"serviceAccount:{account}")
    assert "Permission denied on secret" in outcome("v2")
    sandbox.advance(120)
    assert outcome("v3") == "ready"


def test_a_retired_revision_cannot_return_once_its_secret_is_disabled(sandbox):
    sandbox.add_secret("acme", "db")
    deploy(sandbox, template={**template(env=secret_variable("db")), "revision": "orders-old"})
    before = serving(deploy(sandbox, "v2"))
    sandbox.call("POST", "/v1/projects/acme/secrets/db/versions/1:disable")
    patch(sandbox, "traffic", traffic=BACK)
    service = settled(sandbox)
    assert "DISABLED" in service["terminalCondition"]["message"]
    assert serving(service) == before


def test_a_project_id_in_a_secrets_name_may_be_refused(sandbox):
    deploy(sandbox)
    sandbox.control("switches", {"run.secret_takes_project_id": False})
    patch(sandbox, "template", 400, template=template(env=secret_variable("projects/b/secrets/s")))
    patch(sandbox, "template", template=template(env=secret_variable("projects/42/secrets/s")))


def test_even_moving_traffic_needs_act_as(sandbox):
    canary(sandbox, "v2", 5)
    sandbox.control("caller", roles=["run.developer"])
    assert "actAs" in patch(sandbox, "traffic", 403, traffic=BACK)["error"]["message"]
    sandbox.control("caller", roles=["run.developer", "iam.serviceAccountUser"])
    patch(sandbox, "traffic", traffic=BACK)
    assert "setIamPolicy" in str(patch(sandbox, "invokerIamDisabled", 403, invokerIamDisabled=True))


def test_a_grant_on_the_service_does_not_cover_its_operations(sandbox):
    deploy(sandbox)
    operation = patch(sandbox, "labels", labels={"a": "b"})
    grant(sandbox, ORDERS, "run.developer", sandbox.control("caller")["member"])
    sandbox.control("caller", roles=[])
    sandbox.advance(120)
    sandbox.call("GET", ORDERS)
    sandbox.call("GET", f"/v2/{operation['name']}", status=403)


def test_the_181st_write_in_a_minute_is_refused(sandbox):
    deploy(sandbox)
    sandbox.advance(60)
    statuses = [sandbox.request("PATCH", f"{ORDERS}?updateMask=labels").status for _ in range(181)]
    assert statuses == [200] * 180 + [429]
    sandbox.advance(60)
    patch(sandbox, "labels")

"""Resource Manager, IAM, Service Usage and Secret Manager."""

import json

from tests.support.discovery import assert_matches
from tests.support.sandbox_run import grant

PROJECT = "/v1/projects/acme"
SECRET = f"{PROJECT}/secrets/db"


def test_a_project_answers_to_its_id_and_its_number(sandbox):
    v1 = sandbox.call("GET", PROJECT)
    v3 = sandbox.call("GET", f"/v3/projects/{v1['projectNumber']}")
    assert_matches("cloudresourcemanager", "v1", "Project", v1)
    assert_matches("cloudresourcemanager", "v3", "Project", v3)
    assert v3["projectId"] == "acme"


def test_a_policy_is_overwritten_unless_its_etag_is_stale(sandbox):
    grant(sandbox, PROJECT, "viewer", "user:a@example.com")
    policy = grant(sandbox, PROJECT, "editor", "user:b@example.com")
    assert_matches("cloudresourcemanager", "v3", "Policy", policy)
    assert [binding["role"] for binding in policy["bindings"]] == ["roles/editor"]
    sandbox.call("POST", f"{PROJECT}:setIamPolicy", {"policy": {"etag": "ACAB"}}, status=409)


def test_roles_decide_what_the_caller_may_do(sandbox):
    sandbox.add_secret("acme", "db")
    sandbox.control("caller", roles=["secretmanager.secretAccessor"])
    sandbox.call("GET", f"{SECRET}/versions/1", status=403)
    asked = {"permissions": ["secretmanager.versions.get", "secretmanager.versions.access"]}
    held = sandbox.call("POST", "/v3/projects/acme:testIamPermissions", asked)
    assert held == {"permissions": ["secretmanager.versions.access"]}


def test_a_new_account_cannot_be_used_at_once(sandbox):
    create = ("POST", f"{PROJECT}/serviceAccounts", {"accountId": "gateway"})
    account = sandbox.call(*create)
    assert_matches("iam", "v1", "ServiceAccount", account)
    policy = {
        "bindings": [{"role": "roles/viewer", "members": [f"serviceAccount:{account['email']}"]}]
    }
    sandbox.call(*create, status=409)
    sandbox.call("GET", f"/v1/{account['name']}", status=404)
    sandbox.call("POST", f"{PROJECT}:setIamPolicy", {"policy": policy}, status=400)
    sandbox.advance(60)
    assert sandbox.call("GET", f"/v1/{account['name']}") == account
    sandbox.call("POST", f"{PROJECT}:setIamPolicy", {"policy": policy})


def test_a_disabled_api_refuses_until_its_enabling_is_done(sandbox):
    name = "secretmanager.googleapis.com"
    sandbox.control("projects/acme", disabled_apis=["secretmanager"])
    disabled = sandbox.call("GET", f"{PROJECT}/services?filter=state:DISABLED")
    assert_matches("serviceusage", "v1", "ListServicesResponse", disabled)
    assert [service["config"]["name"] for service in disabled["services"]] == [name]
    operation = sandbox.call("POST", f"{PROJECT}/services:batchEnable", {"serviceIds": [name]})
    refused = sandbox.call("GET", f"{PROJECT}/secrets", status=403)
    assert refused["error"]["details"][0]["reason"] == "SERVICE_DISABLED"
    sandbox.advance(5)
    assert sandbox.call("GET", f"/v1/{operation['name']}")["done"]
    assert sandbox.call("GET", f"{PROJECT}/secrets") == {}
    again = sandbox.call("POST", f"{PROJECT}/services/{name}:enable")
    assert again["name"] == "operations/noop.DONE_OPERATION"
    sandbox.call("POST", f"{PROJECT}/services/no.endpoints.acme.cloud.goog:enable", status=403)


def test_latest_is_the_newest_version_even_if_disabled(sandbox, samples):
    sandbox.add_secret("acme", "db", "testtesttest")
    sandbox.add_secret("acme", "db")
    sandbox.call("POST", f"{SECRET}/versions/2:disable")
    sandbox.call("GET", f"{SECRET}/versions/latest:access", status=400)
    latest = sandbox.call("GET", f"{SECRET}/versions/latest?$alt=json%3Benum-encoding=int")

    def recorded(name):
        return json.loads((samples / "recorded" / f"secretmanager-{name}.json").read_text())

    real = recorded("version-disabled-int-enums")
    assert (latest.keys(), latest["state"]) == (real.keys(), real["state"])
    first = sandbox.call("GET", f"{SECRET}/versions/1:access")
    assert first["payload"] == recorded("access-version")["payload"]


def test_an_alias_names_a_version_and_lists_page(sandbox):
    for _ in range(21):
        sandbox.add_secret("acme", "db")
    aliases = {"versionAliases": {"live": 3}}
    secret = sandbox.call("PATCH", f"{SECRET}?updateMask=versionAliases", aliases)
    assert_matches("secretmanager", "v1", "Secret", secret)
    number = sandbox.call("GET", PROJECT)["projectNumber"]
    live = sandbox.call("GET", f"{SECRET}/versions/live")
    assert live["name"] == f"projects/{number}/secrets/db/versions/3"
    first = sandbox.call("GET", f"{SECRET}/versions")
    assert_matches("secretmanager", "v1", "ListSecretVersionsResponse", first)
    (oldest,) = sandbox.call("GET", f"{SECRET}/versions?pageToken={first['nextPageToken']}")[
        "versions"
    ]
    assert oldest["name"].endswith("/versions/1")

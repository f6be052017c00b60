"""Deleting accounts, repositories and buckets, and the reads that a check of a project makes."""

from tests.support.discovery import assert_matches

PROJECT = "/v1/projects/acme"
REPOSITORIES = f"{PROJECT}/locations/europe-west1/repositories"


def test_a_deleted_account_is_no_longer_listed(sandbox):
    accounts = f"{PROJECT}/serviceAccounts"
    email = sandbox.call("POST", accounts, {"accountId": "gateway"})["email"]
    sandbox.advance(60)
    listed = sandbox.call("GET", accounts)
    assert_matches("iam", "v1", "ListServiceAccountsResponse", listed)
    assert email in [one["email"] for one in listed["accounts"]]

    assert sandbox.call("DELETE", f"{accounts}/{email}") == {}

    assert len(sandbox.call("GET", accounts)["accounts"]) == len(listed["accounts"]) - 1
    sandbox.call("DELETE", f"{accounts}/{email}", status=404)


def test_a_repository_goes_late_and_takes_its_images(sandbox):
    tag = f"{REPOSITORIES}/apps/packages/orders/tags/v1"
    sandbox.call("POST", f"{REPOSITORIES}?repositoryId=apps", {"format": "DOCKER"})
    sandbox.advance(10)
    sandbox.call("GET", tag)

    started = sandbox.call("DELETE", f"{REPOSITORIES}/apps")
    sandbox.call("GET", f"{REPOSITORIES}/apps")
    sandbox.advance(10)

    done = sandbox.call("GET", f"/v1/{started['name']}")
    assert_matches("artifactregistry", "v1", "Operation", done)
    assert done["response"] == {"@type": "type.googleapis.com/google.protobuf.Empty"}
    sandbox.call("GET", f"{REPOSITORIES}/apps", status=404)
    sandbox.call("GET", tag, status=404)


def test_only_an_empty_bucket_is_deleted(sandbox):
    bucket = "/storage/v1/b/acme-state"
    sandbox.call("POST", "/storage/v1/b?project=acme", {"name": "acme-state"})
    sandbox.request("POST", f"/upload{bucket}/o?uploadType=media&name=a", body="text")
    sandbox.call("DELETE", bucket, status=409)
    sandbox.request("DELETE", f"{bucket}/o/a")
    assert sandbox.request("DELETE", bucket).status == 204
    sandbox.call("GET", bucket, status=404)


def test_the_default_build_account_has_its_roles_in_the_projects_policy(sandbox):
    default = sandbox.call("GET", f"{PROJECT}/locations/global/defaultServiceAccount")
    assert_matches("cloudbuild", "v1", "DefaultServiceAccount", default)
    member = f"serviceAccount:{default['serviceAccountEmail'].rpartition('/')[2]}"
    policy = sandbox.call("POST", f"{PROJECT}:getIamPolicy", {})
    assert {"role": "roles/editor", "members": [member]} in policy["bindings"]

    sandbox.call("POST", f"{PROJECT}:setIamPolicy", {"policy": policy})
    sandbox.control("projects/acme", default_account_roles=[])

    assert "bindings" not in sandbox.call("POST", f"{PROJECT}:getIamPolicy", {})

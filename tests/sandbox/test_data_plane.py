from collections import Counter

import pytest

from tests.support.sandbox_run import ORDERS, canary, deploy, grant, patch, target


def test_requests_follow_the_split_and_a_tag_its_revision(sandbox):
    service = canary(sandbox, "v2", 20, invokerIamDisabled=True)
    seen = Counter(sandbox.get(service["uri"]).json["revision"] for _ in range(200))
    assert 20 < seen["orders-new"] < 60
    for url in service["urls"]:
        assert sandbox.get(url.replace("//", "//next---")).json["revision"] == "orders-new"
        assert sandbox.get(url.replace("//", "//gone---")).status == 404
    assert sandbox.get(service["uri"], "/healthz").status == 404


def test_requests_shift_after_the_api_says_they_have(sandbox):
    url = canary(sandbox, "v2", 0, invokerIamDisabled=True)["uri"]
    patch(sandbox, "traffic", traffic=[target("new", 100)])
    sandbox.advance(4)
    assert "reconciling" not in sandbox.call("GET", ORDERS)
    assert sandbox.get(url).json["revision"] == "orders-old"
    sandbox.advance(5)
    assert sandbox.get(url).json["revision"] == "orders-new"


def test_a_private_service_wants_a_fresh_token_for_its_untagged_url(sandbox):
    service = canary(sandbox, "v2", 0)
    tagged, good = service["trafficStatuses"][1]["uri"], sandbox.bearer(service["uri"])
    assert sandbox.get(tagged).status == 403
    assert sandbox.get(tagged, headers=sandbox.bearer(tagged)).status == 401
    assert sandbox.get(tagged, headers=good).status == 200
    both = {"X-Serverless-Authorization": good["Authorization"], "Authorization": "Bearer app"}
    assert sandbox.get(tagged, headers=both).status == 200
    sandbox.control("caller", roles=["run.viewer"])
    assert sandbox.get(tagged, headers=good).status == 403
    sandbox.advance(3600)
    assert sandbox.get(tagged, headers=good).status == 401


@pytest.mark.parametrize(("lenient", "status"), [(True, 200), (False, 401)])
def test_an_audience_with_a_path_may_be_refused(sandbox, lenient, status):
    url = deploy(sandbox)["uri"]
    sandbox.control("switches", {"run.audience_may_have_path": lenient})
    assert sandbox.get(url, headers=sandbox.bearer(f"{url}/v1")).status == status


def test_a_grant_takes_two_minutes(sandbox):
    url = deploy(sandbox)["uri"]
    grant(sandbox, ORDERS, "run.invoker", "allUsers")
    sandbox.advance(119)
    assert sandbox.get(url).status == 403
    sandbox.advance(1)
    assert sandbox.get(url).status == 200


@pytest.mark.parametrize("closed", [{"ingress": 2}, {"defaultUriDisabled": True}])
def test_a_closed_service_is_not_found(sandbox, closed):
    url = deploy(sandbox)["uri"]
    deploy(sandbox, **closed)
    assert sandbox.get(url, headers=sandbox.bearer(url)).status == 404


def test_a_login_without_id_tokens_can_impersonate(sandbox):
    url = deploy(sandbox)["uri"]
    sandbox.control("caller", id_tokens=False)
    sandbox.call("POST", "/sandbox/id-token", {"audience": url}, status=400)
    account = sandbox.control("projects/acme")["default_account"]
    mint = ("POST", f"/v1/projects/-/serviceAccounts/{account}:generateIdToken", {"audience": url})
    sandbox.call(*mint, status=403)  # not even an owner may
    sandbox.control("caller", roles=["iam.serviceAccountOpenIdTokenCreator"])
    headers = {"Authorization": f"Bearer {sandbox.call(*mint)['token']}"}
    assert sandbox.get(url, headers=headers).status == 200

import hashlib

from rampway.sandbox.images import INDEX, MANIFEST
from tests.support.sandbox_run import PROJECT, REGION, image


def manifest(sandbox, ref, method="GET", host="gcr.io", repo="acme/orders", **headers):
    headers = {"Host": host, "Accept": f"{MANIFEST}, {INDEX}", **headers}
    return sandbox.request(method, f"/v2/{repo}/manifests/{ref}", headers=headers)


def digest(sandbox, ref):
    return manifest(sandbox, ref, "HEAD").headers["Docker-Content-Digest"]


def test_a_digest_is_its_manifests_hash_and_outlives_the_tag(sandbox):
    old = digest(sandbox, "v1")
    assert (
        sandbox.control("images:push", image=image("v1"))["digest"] == digest(sandbox, "v1") != old
    )
    assert old == "sha256:" + hashlib.sha256(manifest(sandbox, old).content).hexdigest()
    sandbox.control("images:delete", image=f"gcr.io/acme/orders@{old}")
    assert manifest(sandbox, old).status == manifest(sandbox, "v1-missing").status == 404


def test_a_digest_behaves_like_its_tag(sandbox):
    pinned = f"gcr.io/acme/orders@{digest(sandbox, 'v1-crash')}"
    service = sandbox.deploy(PROJECT, REGION, "orders", pinned)
    assert "failed to start" in service["terminalCondition"]["message"]


def test_docker_hub_wants_a_token_and_a_revision_runs_the_amd64_child(sandbox):
    hub = {"host": "registry-1.docker.io", "repo": "library/nginx"}
    challenge = manifest(sandbox, "1", **hub)
    assert challenge.status == 401
    scope = challenge.headers["WWW-Authenticate"].partition('scope="')[2].rstrip('"')
    token = sandbox.get("auth.docker.io", f"/token?scope={scope}").json["token"]
    index = manifest(sandbox, "1", **hub, Authorization=f"Bearer {token}").json
    (child,) = (m for m in index["manifests"] if m["platform"]["architecture"] == "amd64")
    service = sandbox.deploy(PROJECT, REGION, "web", "nginx:1")
    revision = sandbox.call("GET", f"/v2/{service['latestReadyRevision']}")
    assert revision["containers"][0]["image"].endswith(child["digest"])


def test_espv2s_major_tag_shares_a_digest_with_its_full_version(sandbox):
    listing = sandbox.get("gcr.io", "/v2/endpoints-release/endpoints-runtime-serverless/tags/list")
    assert ["2", "2.55", "2.55.7"] in [entry["tag"] for entry in listing.json["manifest"].values()]

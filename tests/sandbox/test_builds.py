import io
import json
import tarfile

import pytest
from google.api_core import exceptions
from google.cloud import artifactregistry_v1
from google.cloud.devtools import cloudbuild_v1

from tests.support.discovery import assert_matches
from tests.support.sandbox_apis import client, finish

BASE = "gcr.io/endpoints-release/endpoints-runtime-serverless:2"
IMAGE = "europe-west1-docker.pkg.dev/acme/gateways/a/endpoints-runtime-serverless:one"
REGION = "projects/acme/locations/europe-west1"
BUILDS = "/v1/projects/acme/builds"
DOCKERFILE = f"""\
FROM {BASE}
USER root
ENV ENDPOINTS_SERVICE_PATH /etc/endpoints/service.json
COPY service.json ${{ENDPOINTS_SERVICE_PATH}}
RUN chown envoy:envoy ${{ENDPOINTS_SERVICE_PATH}} \\
  && chmod 755 ${{ENDPOINTS_SERVICE_PATH}}
USER envoy
"""


@pytest.fixture
def registry(sandbox):
    sandbox.call("POST", "/storage/v1/b?project=acme", {"name": "sources"})
    registry = client(artifactregistry_v1.ArtifactRegistryClient, sandbox)
    started = registry.create_repository(
        parent=REGION, repository_id="gateways", repository={"format_": "DOCKER"}
    )
    sandbox.advance(10)
    assert started.result().name == f"{REGION}/repositories/gateways"
    return registry


def build_of(sandbox, dockerfile=DOCKERFILE, image=IMAGE):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in (("./Dockerfile", dockerfile), ("service.json", "{}")):
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o600
            tar.addfile(member, io.BytesIO(text.encode()))
    path = "/upload/storage/v1/b/sources/o?uploadType=media&name=a.tgz"
    assert sandbox.request("POST", path, body=packed.getvalue()).status == 200
    return {
        "source": {"storageSource": {"bucket": "sources", "object": "a.tgz"}},
        "steps": [{"name": "gcr.io/cloud-builders/docker", "args": ["build", "-t", image, "."]}],
        "images": [image],
        "tags": ["gateway"],
    }


def run(sandbox, build):
    done = finish(sandbox, sandbox.call("POST", BUILDS, build))
    assert_matches("cloudbuild", "v1", "Build", done["metadata"]["build"])
    return done["metadata"]["build"]


def test_googles_clients_build_an_image_that_did_not_exist_before(sandbox, registry):
    tag = f"{REGION}/repositories/gateways/packages/a%2Fendpoints-runtime-serverless/tags/one"
    with pytest.raises(exceptions.NotFound):
        registry.get_tag(name=tag)
    builds = client(cloudbuild_v1.CloudBuildClient, sandbox)
    build = cloudbuild_v1.Build.from_json(json.dumps(build_of(sandbox)))
    queued = builds.create_build({"parent": REGION, "build": build}).metadata.build
    assert queued.status.name == "QUEUED"
    sandbox.advance(60)
    (found,) = builds.list_builds({"parent": REGION, "filter": 'tags="gateway"'})
    assert not list(builds.list_builds({"parent": REGION, "filter": 'tags="other"'}))
    assert not list(builds.list_builds(project_id="acme"))
    assert builds.get_build({"name": queued.name}).status.name == "SUCCESS"
    assert registry.get_tag(name=tag).version.endswith(found.results.images[0].digest)
    image = sandbox.world.images.find(IMAGE)
    assert image.espv2
    assert image.files[image.env["ENDPOINTS_SERVICE_PATH"]] == b"{}"


def test_a_repository_is_made_once(sandbox, registry):
    path = f"/v1/{REGION}/repositories"
    assert_matches("artifactregistry", "v1", "ListRepositoriesResponse", sandbox.call("GET", path))
    sandbox.call("POST", f"{path}?repositoryId=gateways", {"format": "DOCKER"}, status=409)
    sandbox.call("GET", f"{path}/other", status=404)


def test_a_file_that_only_root_may_read_is_lost_to_the_proxy(sandbox, registry):
    run(sandbox, build_of(sandbox, f"FROM {BASE}\nCOPY service.json /etc/"))
    assert not sandbox.world.images.find(IMAGE).files


@pytest.mark.parametrize(
    ("change", "kind", "log"),
    [
        ({"dockerfile": DOCKERFILE.replace("USER root", "")}, "USER_BUILD_STEP", "not permitted"),
        ({"dockerfile": f"FROM {BASE}\nCOPY other.json /"}, "USER_BUILD_STEP", "COPY failed"),
        ({"dockerfile": f"FROM {BASE}-missing"}, "USER_BUILD_STEP", "manifest unknown"),
        ({"image": IMAGE.replace("gateways", "other")}, "PUSH_FAILED", '"other" not found'),
        ({"image": "gcr.io/acme/gateway:one"}, "PUSH_FAILED", '"gcr.io" not found'),
    ],
)
def test_builds_fail_late(sandbox, registry, change, kind, log):
    build = run(sandbox, build_of(sandbox, **change))
    assert (build["status"], build["failureInfo"]["type"]) == ("FAILURE", kind)
    assert log in sandbox.call("GET", "/sandbox/builds")["builds"][0]["log"]
    assert sandbox.world.images.find(IMAGE) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": [{"name": "bash", "args": ["echo $HOME"]}]}, "not a valid built-in"),
        ({"substitutions": {"_SPARE": "1"}}, "not matched in the template"),
        ({"steps": [{"name": "bash", "args": ["x" * 10_001]}]}, "too long"),
        ({"tags": ["a:b"]}, "must match format"),
        ({"images": [IMAGE + "x" * 128]}, "invalid image name"),
        ({"serviceAccount": "projects/acme/serviceAccounts/a@b.com"}, "CLOUD_LOGGING_ONLY"),
        ({"source": {"storageSource": {"bucket": "sources", "object": "b"}}}, "could not resolve"),
    ],
)
def test_builds_refused_at_once(sandbox, registry, change, cause):
    error = sandbox.call("POST", BUILDS, build_of(sandbox) | change, status=400)["error"]
    assert cause in error["message"]


def test_the_builds_account_needs_its_own_roles(sandbox, registry):
    build = build_of(sandbox)
    sandbox.control("projects/acme", default_account_roles=[])
    assert "storage.objects.get" in sandbox.request("POST", BUILDS, build).text
    sandbox.control("projects/acme", default_account_roles=["storage.objectViewer"])
    assert run(sandbox, build)["failureInfo"]["type"] == "PUSH_NOT_AUTHORIZED"
    sandbox.control("caller", roles=["cloudbuild.builds.editor"])
    assert "actAs" in sandbox.request("POST", BUILDS, build).text


def test_the_next_builds_end_as_told(sandbox, registry):
    fates, build = ["EXPIRED", "INTERNAL_ERROR", "FAILURE"], build_of(sandbox)
    sandbox.control("builds", next=fates)
    assert [run(sandbox, build)["status"] for _ in range(4)] == [*fates, "SUCCESS"]
    assert run(sandbox, build | {"timeout": "10s"})["status"] == "TIMEOUT"

"""ESPv2 images with a config built in, made by Cloud Build in one build."""

import gzip
import io
import json
import tarfile
from typing import TYPE_CHECKING

from rampway.clock import wait_for
from rampway.errors import Failed, Problem, Transient
from rampway.plan.espv2 import BASE_IMAGE, IMAGE_NAME, image_tag
from rampway.plan.fields import Json
from rampway.plan.stored import fingerprint
from rampway.spec.model import Build as BuildSpec
from rampway.spec.model import Spec
from rampway.steps.endpoints import api_of, config_ids
from rampway.steps.session import Session

if TYPE_CHECKING:
    from rampway.google.builds import Build

_DOCKERFILE = """\
FROM {base}
COPY --chown=envoy:envoy service.json /etc/endpoints/service.json
ENV ENDPOINTS_SERVICE_PATH=/etc/endpoints/service.json
ENTRYPOINT ["/env_start_proxy.py"]
"""
_TIMEOUT = 1200
_MOST_BUILDS = 3
_WORTH_ANOTHER_TRY = ("INTERNAL_ERROR", "EXPIRED")


def build_spec(spec: Spec) -> BuildSpec:
    return spec.gateway.build if spec.gateway else BuildSpec()


def source_bucket(spec: Spec) -> str:
    project = spec.project.replace(":", "_").replace(".", "_").replace("google", "elgoog")
    return build_spec(spec).bucket or f"{project}_cloudbuild"


def gateway_image(session: Session) -> None:
    api, spec = api_of(session), session.release.bundle.spec
    repositories, repository = session.google.repositories, build_spec(spec).repository
    if not repositories.exists(repository):
        repositories.create(repository)
    path = (
        f"{spec.region}-docker.pkg.dev/{spec.project.replace(':', '/')}/{repository}/{IMAGE_NAME}"
    )
    ids = {k: one for k, one in config_ids(session).items() if k != "gateway" or api.needs_image}
    tags = {config_id: image_tag(api.espv2, api.name, config_id) for config_id in ids.values()}
    digests = {one: repositories.digest(repository, IMAGE_NAME, tag) for one, tag in tags.items()}
    missing = {one: f"{path}:{tags[one]}" for one, digest in digests.items() if digest is None}
    if missing:
        build = _build(session, missing)
        digests |= {one: build.images[image] for one, image in missing.items()}
    session.say(f"ESPv2 {api.espv2} image is {'built' if missing else 'reused'}")
    session.set(images={part: f"{path}@{digests[config_id]}" for part, config_id in ids.items()})


def _build(session: Session, images: dict[str, str]) -> "Build":
    spec, builds = session.release.bundle.spec, session.google.builds
    location, tag = build_spec(spec).location or spec.region, f"rampway-{session.release.id}"
    # Cloud Build has no idempotency key; the tag finds a build whose reply was lost.
    earlier = builds.find(tag, location)
    if earlier and (earlier[0].status not in _WORTH_ANOTHER_TRY or len(earlier) >= _MOST_BUILDS):
        started = earlier[0]
    else:
        request = _request(spec, images, _upload(session, images)) | {"tags": [tag]}
        session.refresh()
        started = builds.start(request, location)
        earlier = [started, *earlier]
        session.say(f"Cloud Build {started.id} is baking the config into ESPv2")

    def look() -> "Build | None":
        session.refresh()
        build = builds.get(started.id, location)
        return None if build.running else build

    what = f"build {started.id} ({started.log_url})"
    build = wait_for(session.clock, look, what=what, within=_TIMEOUT + 3600, every=2)
    if build.status == "SUCCESS":
        return build
    problem = Problem(
        f"the gateway's image was not built ({build.status}): {build.cause}",
        f"Its log: {build.log_url}",
    )
    again = build.status in _WORTH_ANOTHER_TRY and len(earlier) < _MOST_BUILDS
    raise Transient(problem) if again else Failed(problem)


def _request(spec: Spec, images: dict[str, str], source: Json) -> Json:
    steps = [
        {"name": "gcr.io/cloud-builders/docker", "args": ["build", "-t", image, f"image-{index}"]}
        for index, image in enumerate(images.values())
    ]
    request: Json = {
        "source": {"storageSource": source},
        "steps": steps,
        "images": list(images.values()),
        "timeout": f"{_TIMEOUT}s",
        "options": {"logging": "CLOUD_LOGGING_ONLY"},
    }
    if account := build_spec(spec).service_account:
        request["serviceAccount"] = f"projects/{spec.project}/serviceAccounts/{account}"
    return request


def _upload(session: Session, images: dict[str, str]) -> Json:
    google, api, spec = session.google, api_of(session), session.release.bundle.spec
    files = {}
    for index, config_id in enumerate(images):
        config = google.endpoints.config(api.name, config_id)
        if config is None:
            raise Failed(Problem(f"config {config_id} of {api.name} is gone", "Release again."))
        files[f"image-{index}/Dockerfile"] = _DOCKERFILE.format(base=f"{BASE_IMAGE}:{api.espv2}")
        files[f"image-{index}/service.json"] = json.dumps(config)
    bucket = source_bucket(spec)
    if not google.storage.bucket_exists(bucket):
        google.storage.create_bucket(bucket)
    # Bucket names are global: a stranger who took this one could swap the source.
    if not build_spec(spec).bucket and not google.storage.owns_bucket(bucket):
        cause = f"the bucket {bucket} belongs to another project"
        raise Failed(Problem(cause, "Set gateway.build.bucket to one of yours."))
    name = f"source/rampway-{fingerprint(files)}.tgz"
    generation = google.storage.write(bucket, name, _archive(files))
    return {"bucket": bucket, "object": name, "generation": generation}


def _archive(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data := text.encode())
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)

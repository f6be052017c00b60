"""Container images in any registry, through the Docker Registry API."""

import base64
import hashlib
import re
from dataclasses import dataclass
from urllib.parse import urlencode, urljoin, urlsplit

import requests

from rampway.errors import Problem, Refused
from rampway.google.calls import Adapter, Json
from rampway.google.errors import GoogleError
from rampway.google.faults import Fault, raise_fault

_DIGEST = r"sha256:[0-9a-f]{64}"
_REFERENCE = re.compile(
    r"(?P<repository>(?:(?P<host>[A-Za-z0-9-]+(?:(?:\.[A-Za-z0-9-]+)+(?::\d+)?|:\d+))/)?"
    r"(?P<path>[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*))"
    rf"(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>{_DIGEST}))?",
    re.ASCII,
)
_GOOGLE_REGISTRY = re.compile(r"([a-z0-9-]+\.)?gcr\.io|([a-z0-9-]+-)?docker\.pkg\.dev")
_DOCKER_HUB = "registry-1.docker.io"
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)
_MAX_REDIRECTS = 3


@dataclass(frozen=True)
class Image:
    reference: str  # repository@sha256:...
    digests: frozenset[str]  # A revision shows an index's child, so those count as this image too.


@dataclass(frozen=True)
class _Name:
    repository: str  # As the user wrote it.
    url: str
    tag: str
    digest: str | None


class Images(Adapter):
    host = "artifactregistry.googleapis.com"
    read_role = (
        "roles/artifactregistry.reader on the repository, and check the image's name. "
        "An image outside Google's registries must be public"
    )

    def resolve(self, image: str) -> Image | None:
        name = _parse(image)

        def look() -> Image:
            reply = self._get(f"{name.url}/manifests/{name.digest or name.tag}", _MANIFESTS)
            children = [child["digest"] for child in reply.json().get("manifests", [])]
            digest = name.digest or _digest_of(reply)
            return Image(f"{name.repository}@{digest}", frozenset([digest, *children]))

        return self._find(f"look up image {image}", look)

    def longest_version(self, image: str) -> str:
        """The most exact version tag on the same image: `2.55.7` for `...:2`."""
        name = _parse(image)
        listing: Json = self._read(
            f"list the tags of {name.repository}",
            lambda: self._get(f"{name.url}/tags/list", "application/json").json(),
        )
        # Only Google's registries say which tags share an image.
        for digest, manifest in listing.get("manifest", {}).items():
            tags: list[str] = manifest.get("tag", [])
            if digest == name.digest if name.digest else name.tag in tags:
                return max((tag for tag in tags if tag[0].isdigit()), key=len, default=name.tag)
        if self.resolve(image) is None:
            problem = Problem(f"image {image} does not exist", "Choose a published version.")
            raise GoogleError(problem, http_status=404, status="NOT_FOUND", message=problem.cause)
        return name.tag

    def uploads(self, repository: str) -> dict[str, float]:
        """When each digest was pushed. Only Google's registries say."""
        url = f"{_parse(repository).url}/tags/list"
        if not _is_google(url):
            return {}
        listing = self._find(
            f"list the images of {repository}", lambda: self._get(url, "application/json").json()
        )
        return {
            digest: int(manifest["timeUploadedMs"]) / 1000
            for digest, manifest in (listing or {}).get("manifest", {}).items()
            if str(manifest.get("timeUploadedMs")).isdecimal()
        }

    def _get(self, url: str, accept: str) -> requests.Response:
        for _ in range(_MAX_REDIRECTS + 1):
            reply = self._get_signed_in(url, accept)
            if not reply.is_redirect:
                return reply
            reply.close()
            url = urljoin(url, reply.headers["Location"])
        raise Fault("the registry redirects without end")

    def _get_signed_in(self, url: str, accept: str) -> requests.Response:
        google_token = self._connection.access_token() if _is_google(url) else None
        reply = self._fetch(url, accept, google_token and f"Bearer {google_token}")
        challenge = reply.headers.get("WWW-Authenticate", "")
        try:
            if reply.status_code == 401 and challenge.lower().startswith("bearer "):
                reply.close()
                reply = self._fetch(url, accept, f"Bearer {self._answer(challenge, google_token)}")
            raise_fault(reply)
        except Fault as fault:
            if fault.http_status == 401 and not _is_google(url):
                # No token of ours has expired: the image is private, or its repository is missing.
                raise Fault(fault.message, 403, "PERMISSION_DENIED") from None
            raise
        return reply

    def _answer(self, challenge: str, google_token: str | None) -> str:
        """Fetch the pull token that a Bearer challenge asks for."""
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = fields.get("realm", "")
        query = urlencode({key: fields[key] for key in ("service", "scope") if key in fields})
        login = None
        if google_token and _is_google(realm):
            login = (
                "Basic " + base64.b64encode(f"oauth2accesstoken:{google_token}".encode()).decode()
            )
        reply = self._fetch(f"{realm}{'&' if '?' in realm else '?'}{query}", "*/*", login)
        raise_fault(reply)
        granted = reply.json()
        return str(granted.get("token") or granted.get("access_token"))

    def _fetch(self, url: str, accept: str, authorization: str | None) -> requests.Response:
        if not url.startswith("https://"):
            raise Fault(f"the registry points to {url!r}, which is not an https URL")
        headers = {"Accept": accept} | ({"Authorization": authorization} if authorization else {})
        return self._connection.fetch(url, headers)


def _parse(image: str) -> _Name:
    match = _REFERENCE.fullmatch(image) if len(image) <= 1024 else None
    if match is None:
        raise Refused(
            Problem(
                f"{image[:200]!r} is not an image name",
                "Write it as HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, with a lower-case path.",
            )
        )
    host, path = (match["host"] or _DOCKER_HUB).lower(), match["path"]
    if host in ("docker.io", "index.docker.io", _DOCKER_HUB):
        host, path = _DOCKER_HUB, path if "/" in path else f"library/{path}"
    url = f"https://{host}/v2/{path}"
    return _Name(match["repository"], url, match["tag"] or "latest", match["digest"])


def _is_google(url: str) -> bool:
    return _GOOGLE_REGISTRY.fullmatch(urlsplit(url).netloc) is not None


def _digest_of(reply: requests.Response) -> str:
    stated = reply.headers.get("Docker-Content-Digest", "")
    if re.fullmatch(_DIGEST, stated):
        return stated
    return f"sha256:{hashlib.sha256(reply.content).hexdigest()}"

import base64
import hashlib

import pytest

from rampway.errors import Refused
from rampway.google.errors import Denied, GoogleError

DIGEST, CHILD = f"sha256:{'a' * 64}", f"sha256:{'b' * 64}"
STATED = {"Docker-Content-Digest": DIGEST}


def challenge(replay, realm):
    header = f'Bearer realm="{realm}",service="registry",scope="repository:app:pull"'
    replay.reply({"errors": [{"message": "sign in"}]}, 401, {"WWW-Authenticate": header})


@pytest.fixture
def signed_in(google):
    google._connection.access_token = lambda: "google-token"
    return google


@pytest.mark.parametrize(
    ("image", "asked", "repository"),
    [
        ("nginx", "registry-1.docker.io/v2/library/nginx/manifests/latest", "nginx"),
        ("acme/app:v1", "registry-1.docker.io/v2/acme/app/manifests/v1", "acme/app"),
        (
            "docker.io/nginx:1",
            "registry-1.docker.io/v2/library/nginx/manifests/1",
            "docker.io/nginx",
        ),
        ("r.example:5000/a/b:V_1", "r.example:5000/v2/a/b/manifests/V_1", "r.example:5000/a/b"),
        (f"gcr.io/p/a:v1@{DIGEST}", f"gcr.io/v2/p/a/manifests/{DIGEST}", "gcr.io/p/a"),
    ],
)
def test_names(google, replay, image, asked, repository):
    replay.reply({"manifests": [{"digest": CHILD}]}, headers=STATED)
    found = google.images.resolve(image)
    assert (found.reference, found.digests) == (f"{repository}@{DIGEST}", {DIGEST, CHILD})
    assert replay.asked[0].headers["Host"] + replay.asked[0].path == asked


@pytest.mark.parametrize(
    "image", ["", "https://gcr.io/a", "gcr.io/A", "a/../b", "a@sha256:1", "a b"]
)
def test_what_is_no_image_name(google, image):
    with pytest.raises(Refused, match="not an image name"):
        google.images.resolve(image)


def test_an_unstated_digest_is_the_manifest_s_hash(google, replay):
    replay.reply(b"{ }")
    assert google.images.resolve("a").reference == f"a@sha256:{hashlib.sha256(b'{ }').hexdigest()}"


@pytest.mark.parametrize(
    ("registry", "realm", "first", "login"),
    [
        ("europe-docker.pkg.dev", "europe-docker.pkg.dev", True, True),
        ("eu.gcr.io", "auth.example", True, False),
        ("ghcr.io", "gcr.io", False, False),
        ("gcr.io.example", "gcr.io.example", False, False),
        ("notgcr.io", "notgcr.io", False, False),
    ],
)
def test_google_s_token_goes_only_to_google(signed_in, replay, registry, realm, first, login):
    challenge(replay, f"https://{realm}/token")
    replay.reply({"token": "pull"})
    replay.reply({}, headers=STATED)
    assert signed_in.images.resolve(f"{registry}/p/app").digests == {DIGEST}
    basic = f"Basic {base64.b64encode(b'oauth2accesstoken:google-token').decode()}"
    assert [asked.headers["Authorization"] for asked in replay.asked] == [
        "Bearer google-token" if first else None,
        basic if login else None,
        "Bearer pull",
    ]
    assert replay.asked[1].query == {"service": ["registry"], "scope": ["repository:app:pull"]}


def test_a_redirect_leaves_the_token_behind(signed_in, replay):
    replay.reply(b"", 307, {"Location": "https://cdn.example/manifest"})
    replay.reply({}, headers=STATED)
    assert signed_in.images.resolve("gcr.io/p/app").digests == {DIGEST}
    assert replay.asked[1].headers["Host"] == "cdn.example"
    assert replay.asked[1].headers["Authorization"] is None


def test_a_private_image_elsewhere_is_denied_without_retries(google, replay):
    challenge(replay, "https://auth.example/token")
    replay.reply({"access_token": "pull"})
    challenge(replay, "https://auth.example/token")
    with pytest.raises(Denied, match="must be public"):
        google.images.resolve("acme/private")
    assert len(replay.asked) == 3


def test_longest_version(google, replay):
    manifests = {
        DIGEST: {"tag": ["2", "2.55", "2.55.7", "no-new-use"]},
        CHILD: {"tag": ["2.54.10"]},
    }
    replay.reply({"manifest": manifests}, times=2)
    replay.fail(404)
    assert google.images.longest_version("gcr.io/p/esp:2") == "2.55.7"
    with pytest.raises(GoogleError, match="does not exist"):
        google.images.longest_version("gcr.io/p/esp:3")

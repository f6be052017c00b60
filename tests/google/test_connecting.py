import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt
from google.auth.crypt import RSASigner
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from rampway.errors import Refused
from rampway.google import Google, connect
from rampway.google.connection import Connection
from rampway.google.errors import Denied


def signed_in(replay, credentials):
    """The production connection, with only its hosts moved to the replay server."""
    connection = Connection("acme", "europe-west1", credentials)
    connection.endpoint = lambda host: replay.url
    connection.clock = connect("acme", "europe-west1", sandbox=replay.url).clock
    return connection


def user_login(replay):
    return user.Credentials(
        "old", refresh_token="r", token_uri=f"{replay.url}/token", client_id="i", client_secret="s"
    )


@pytest.mark.parametrize(
    "read", [lambda g: g.run.service("orders"), lambda g: g.secrets.version("acme", "db", "1")]
)
def test_an_expired_token_is_renewed(replay, read):
    replay.fail(401)
    replay.reply({"access_token": "new", "expires_in": 3600})
    replay.fail(404)
    assert read(Google(signed_in(replay, user_login(replay)))) is None
    sent = [asked.headers["Authorization"] for asked in replay.asked]
    assert sent == ["Bearer old", None, "Bearer new"]


def test_a_revoked_login_stops_at_once(replay):
    replay.fail(401)
    replay.reply({"error": "invalid_grant", "error_description": "revoked"}, 400)
    with pytest.raises(Denied, match=r"revoked.*application-default login"):
        Google(signed_in(replay, user_login(replay))).run.service("orders")


def test_a_key_mints_id_tokens_and_a_user_login_does_not(replay):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    signer = RSASigner.from_string(pem)
    token = jwt.encode(signer, {"exp": 2**32}).decode()
    replay.reply({"id_token": token})
    key = service_account.Credentials(signer, "ci@acme.example", f"{replay.url}/token")
    assert signed_in(replay, key).own_id_token("https://a.run.app") == token
    assert signed_in(replay, user_login(replay)).own_id_token("https://a.run.app") is None


def test_missing_credentials(monkeypatch):
    def nothing_found(**_):  # The real search would ask the metadata server.
        raise DefaultCredentialsError("Your default credentials were not found. To set up ...")

    monkeypatch.delenv("RAMPWAY_SANDBOX", raising=False)
    monkeypatch.setattr("google.auth.default", nothing_found)
    with pytest.raises(Refused, match=r"were not found\. Run `gcloud auth application-default"):
        connect("acme", "europe-west1")


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "127.0.0.1:{}"])
def test_a_sandbox_that_is_not_there(url, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAMPWAY_SANDBOX", url.format(unused.getsockname()[1]))
        with pytest.raises(Refused, match="no sandbox answers"):
            connect("acme", "europe-west1")


def test_a_running_clock_is_not_asked_each_time(replay):
    replay.now, replay.speed = 1000, 60
    clock = connect("acme", "europe-west1", sandbox=replay.url).clock
    times = [clock.now() for _ in range(200)]
    assert times == sorted(times)
    assert 1000 <= times[0] < times[-1]
    assert replay.clock_reads < 20


def test_threads_share_one_adapter(google):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: google.secrets, range(8)))) == 1


def test_a_rollback_s_adapter_imports_no_heavy_client(replay):
    script = (
        "import json, sys, rampway.store, rampway.google.errors\n"
        "light = list(sys.modules)\n"
        f"rampway.google.connect('acme', 'europe-west1', sandbox={replay.url!r}).run\n"
        "print(json.dumps([light, list(sys.modules)]))"
    )
    light, loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert "requests" not in light
    heavy = ("grpc", "google.cloud.", "google.protobuf", "googleapiclient", "prefect")
    assert [name for name in loaded if name.startswith(heavy)] == []

"""The Pub/Sub adapter, and the sandbox's Pub/Sub behind it."""

import json

import pytest

from rampway.google import connect
from rampway.google.errors import Denied
from tests.support.team import IMAGE, PROJECT, REGION


@pytest.fixture
def pubsub(sandbox):
    pubsub = connect(PROJECT, REGION, sandbox=sandbox.url).pubsub
    pubsub.create_topic("gcr")
    pubsub.subscribe("ours", "gcr")
    return pubsub


def test_a_message_comes_again_until_it_is_acknowledged(pubsub, sandbox):
    sent = pubsub.publish("gcr", b"\xff\xfe?>", {"kind": "test"})
    (first,) = pubsub.pull("ours")
    assert (first.id, first.data, first.attributes) == (sent, b"\xff\xfe?>", {"kind": "test"})
    assert first.published == sandbox.now

    pubsub.extend("ours", [first], 300)
    sandbox.advance(299)
    assert pubsub.pull("ours") == []
    sandbox.advance(1)
    (again,) = pubsub.pull("ours")
    assert again.id == sent

    pubsub.acknowledge("ours", [again])
    sandbox.advance(600)
    assert pubsub.pull("ours") == []


def test_our_subscriptions_never_expire(pubsub, sandbox):
    path = f"/v1/projects/{PROJECT}/subscriptions"
    assert sandbox.call("GET", f"{path}/ours")["expirationPolicy"] == {}
    plain = sandbox.call("PUT", f"{path}/plain", {"topic": f"projects/{PROJECT}/topics/gcr"})
    assert plain["expirationPolicy"] == {"ttl": "2678400s"}


def test_a_missing_role_is_named(pubsub, sandbox):
    sandbox.control("caller", roles=["pubsub.subscriber"])
    assert pubsub.pull("ours") == []
    with pytest.raises(Denied, match=r"roles/pubsub\.publisher on the topic"):
        pubsub.publish("gcr", b"x")


def test_the_sandbox_tells_of_a_push_and_dates_it(pubsub, sandbox):
    digest = sandbox.control("images:push", image=f"{IMAGE}:v2")["digest"]
    (told,) = pubsub.pull("ours")
    expected = {"action": "INSERT", "digest": f"{IMAGE}@{digest}", "tag": f"{IMAGE}:v2"}
    assert json.loads(told.data) == expected

    images = connect(PROJECT, REGION, sandbox=sandbox.url).images
    assert images.uploads(IMAGE) == {digest: sandbox.now}
    assert images.uploads("ghcr.io/acme/orders") == {}

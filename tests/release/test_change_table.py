"""What changed decides where traffic is split."""

import pytest

from tests.support.team import ENDPOINTS_NAME, PROJECT


@pytest.fixture
def live(team):
    team.use_api("/orders")
    team.promote()
    return team


def test_a_first_release_makes_everything_once_and_answers_on_its_domain(team, sandbox):
    sandbox.add_secret(PROJECT, "db-password")
    team.service["secrets"] = {"DB_PASSWORD": "db-password"}
    team.use_api("/orders")
    team.spec["domains"] = [{"name": "api.example.com", "dns_zone": "example-com"}]

    release = team.promote()

    assert team.revisions() == [release.revisions["backend"]]
    assert team.revisions("orders-gateway") == [release.revisions["gateway"]]
    assert team.env() == {"DB_PASSWORD": {"secret": "db-password", "version": "1"}}
    assert (team.accepted("configs:submit"), team.accepted("/builds")) == (1, 1)
    assert "@sha256:" in team.live("orders-gateway")["template"]["containers"][0]["image"]
    assert sandbox.get("api.example.com", "/orders").json["revision"] == team.revisions()[0]
    assert sandbox.get(team.live()["uri"]).status == 403
    assert team.news == ["started", "promoted"]


def test_a_second_release_of_the_same_spec_writes_nothing(live, sandbox):
    writes = len(sandbox.writes())
    assert live.changes() == []
    assert live.release() is None
    assert len(sandbox.writes()) == writes


def test_backend_only_makes_no_config_and_no_build(live):
    gateway = live.live("orders-gateway")

    release = live.promote("v2")

    assert release.plan.canary.name == "orders"
    assert (live.accepted("configs:submit"), live.accepted("/builds")) == (1, 1)
    assert live.live("orders-gateway") == gateway
    assert live.ask().json["revision"] == release.revisions["backend"]
    assert (live.tags(), live.changes("v2")) == ({}, [])


def test_gateway_only_leaves_the_backend_alone(live):
    backend = live.live()
    live.use_api("/orders", "/returns")

    release = live.promote()

    assert release.plan.canary.name == "orders-gateway"
    assert (live.accepted("configs:submit"), live.accepted("/builds")) == (2, 2)
    assert live.live() == backend
    assert live.ask("/returns").status == 200
    assert live.changes() == []


def test_a_gateway_setting_needs_no_build(live):
    live.spec["gateway"]["memory"] = "1Gi"
    assert live.changes() == [("gateway", "memory", "512Mi", "1Gi")]
    live.promote()
    assert (live.accepted("configs:submit"), live.accepted("/builds")) == (1, 1)


def test_both_take_two_configs_and_one_build_and_leave_no_tag(live, sandbox):
    live.use_api("/orders", "/returns")

    release = live.promote("v2")

    assert (live.accepted("configs:submit"), live.accepted("/builds")) == (3, 2)
    assert any("0 to 100%" in warning for warning in release.plan.warnings)
    assert live.split() == {release.revisions["backend"]: 100}
    assert live.split("orders-gateway") == {release.revisions["gateway"]: 100}
    assert release.revisions["tied"] not in live.revisions("orders-gateway")
    assert live.tags() == live.tags("orders-gateway") == {}
    assert live.ask("/returns").json["revision"] == release.revisions["backend"]
    newest = sandbox.call("GET", f"/v1/services/{ENDPOINTS_NAME}/rollouts")["rollouts"][0]
    assert newest["trafficPercentStrategy"]["percentages"] == {release.configs["gateway"]: 100}
    assert live.changes("v2") == []


@pytest.mark.parametrize("tag", [None, "v2"])
def test_a_first_gateway_for_a_live_backend(team, tag):
    team.promote()
    team.use_api("/orders")

    release = team.promote(tag)

    assert (team.accepted("configs:submit"), team.accepted("/builds")) == (1, 1)
    assert team.ask().json["revision"] == release.result_on(release.plan.backend)
    assert team.changes(tag) == []


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("tag", "cause"), [("v2-crash", "did not start"), ("v2-errors", "5xx"), ("v2-slow", "")]
)
def test_a_bad_image_is_rolled_back_and_the_next_release_works(live, tag, cause, together):
    before = live.split(), live.split("orders-gateway")
    if together:
        live.use_api("/orders", "/returns")

    release = live.release(tag)

    assert (release.phase, cause in release.reason) == ("rolled_back", True)
    assert (live.split(), live.split("orders-gateway")) == before
    assert live.tags() == live.tags("orders-gateway") == {}
    assert (
        live.live()["template"]["containers"][0]["image"]
        == release.plan.backend.restore["containers"][0]["image"]
    )
    assert "pinned" in " ".join(live.status().notes)
    good = live.promote("v3")
    assert live.ask().json["revision"] == good.revisions["backend"]
    assert live.live()["traffic"] == [
        {"type": "TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST", "percent": 100}
    ]

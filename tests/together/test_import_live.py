"""`import --service`: afterwards the plan is empty."""

import pytest
import yaml

from tests.support.adopted import API_NAME, managed_gateway
from tests.support.service_fields import CASES, add_secrets, holds
from tests.support.team import ENDPOINTS_NAME, IMAGE, PROJECT, REGION

IMPORT = ("import", "--project", PROJECT, "--region", REGION, "--service")


@pytest.fixture
def imported(team, cli):
    """Imports, checks that nothing was written and the plan is empty, and returns the spec."""

    def run(*flags):
        before = len(team.sandbox.writes())
        ran = cli(*IMPORT, "orders", *flags)
        assert ran.code == 0, ran.err
        (team.folder / "imported.yaml").write_text(ran.out, encoding="utf-8")
        assert cli("plan", "--spec", "imported.yaml", "--json").json.get("changes") == []
        assert len(team.sandbox.writes()) == before
        return yaml.safe_load(ran.out), ran.err

    return run


@pytest.mark.parametrize("case", CASES)
def test_each_field_comes_back_and_can_make_the_service_again(team, imported, case):
    written, wire = CASES[case]
    add_secrets(team.sandbox)
    team.service.update(written)
    team.spec["rollout"] = {"probes": []}
    team.promote()
    assert holds(team.live(), wire)

    spec, _ = imported()

    team.spec["service"] = spec["service"] | {"name": "copy"}
    team.promote()
    assert holds(team.live("copy"), wire)
    assert ("extra" in spec["service"]) == (case.startswith("extra"))


def test_another_tools_service_comes_without_its_marks_and_defaults(team, sandbox, imported):
    sandbox.add_secret(PROJECT, "token")
    secret = {"secretKeyRef": {"secret": "token", "version": "latest"}}
    container = {"image": f"{IMAGE}:v1", "env": [{"name": "T", "valueSource": secret}]}
    template = {"containers": [container], "labels": {"client.knative.dev/nonce": "abc"}}
    sandbox.deploy(PROJECT, REGION, "orders", "", template=template, client="gcloud")

    spec, notes = imported()

    assert spec["service"] == {
        "name": "orders",
        "image": f"{IMAGE}:v1",
        "port": 8080,
        "secrets": {"T": "token:latest"},
        "cpu": "1000m",
        "memory": "512Mi",
        "concurrency": 80,
        "timeout": "300s",
        "scaling": {"max_instances": 20},
        "public": False,
    }
    assert "kept as found: sandboxNewerField" in notes


def test_a_tag_that_has_moved_becomes_the_digest_that_serves(sandbox, imported):
    sandbox.deploy(PROJECT, REGION, "orders", f"{IMAGE}:v1")
    sandbox.control("images:push", image=f"{IMAGE}:v1")
    spec, notes = imported()
    assert spec["service"]["image"].startswith(f"{IMAGE}@sha256:")
    assert "no longer names the image" in notes


def test_an_image_that_the_registry_lost_is_left_out(sandbox, imported):
    sandbox.deploy(PROJECT, REGION, "orders", f"{IMAGE}:v1")
    sandbox.control("images:delete", image=f"{IMAGE}:v1")
    spec, notes = imported()
    assert ("image" in spec["service"], "cannot be read" in notes) == (False, True)


def test_what_serves_is_imported_not_a_newer_revision(team, cli, imported):
    team.promote()
    cli("revision", "create", "--env", "DEBUG=1", "--image", f"{IMAGE}:v2", "--tag", "try")
    spec, notes = imported()
    assert "env" not in spec["service"]
    assert ("not the newer" in notes, "tags" in notes) == (True, True)


def test_a_sidecar_with_no_name_is_reported(sandbox, imported):
    containers = [{"image": f"{IMAGE}:v1", "ports": [{}]}, {"image": f"{IMAGE}:proxy"}]
    sandbox.deploy(PROJECT, REGION, "orders", "", template={"containers": containers})
    assert "sidecars.#1.image" in imported()[1]


def test_the_gateway_api_domains_access_and_store_come_along(team, sandbox, imported):
    sandbox.call("POST", f"/storage/v1/b?project={PROJECT}", {"name": "acme-releases"})
    team.use_api("/orders")
    team.spec["state"] = "gs://acme-releases/rampway"
    team.service["invokers"] = ["user:a@example.com"]
    team.spec["domains"] = [{"name": "api.example.com", "dns_zone": "example-com"}]
    team.promote()

    spec, _ = imported()

    gateway = spec["gateway"]
    assert (gateway["endpoints_name"], gateway["public"]) == (ENDPOINTS_NAME, True)
    assert "/orders" in (team.folder / gateway["openapi"]).read_text()
    assert (spec["state"], spec["domains"]) == (team.spec["state"], team.spec["domains"])
    assert spec["service"]["invokers"] == ["user:a@example.com"]


def test_a_managed_gateway_is_found_by_the_backend_that_it_calls(team, imported):
    managed_gateway(team)
    gateway = imported()[0]["gateway"]
    assert (gateway["name"], gateway["endpoints_name"]) == ("front", API_NAME)
    assert "env" not in gateway


def test_a_gateway_deployed_by_digest_is_known_by_the_tag_in_its_registry(team, imported):
    team.use_api("/orders")
    team.promote()
    team.edit(lambda service: service["template"].pop("annotations"), "orders-gateway")
    assert "@sha256" in team.live("orders-gateway")["template"]["containers"][0]["image"]
    assert imported()[0]["gateway"]["endpoints_name"] == ENDPOINTS_NAME


def test_of_two_gateways_one_must_be_chosen(team, cli, imported):
    managed_gateway(team)
    managed_gateway(team, "second")
    assert "Choose one with --gateway" in cli(*IMPORT, "orders").err
    assert imported("--gateway", "second")[0]["gateway"]["name"] == "second"


def test_a_file_in_the_way_is_not_overwritten(team, cli):
    managed_gateway(team)
    (mine := team.folder / "front.openapi.json").write_text("mine")
    ran = cli(*IMPORT, "orders")
    assert (ran.code, ran.out, mine.read_text()) == (2, "", "mine")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent"], "there is no service absent"),
        (["a/b"], "not a Cloud Run service's name"),
        (["front"], "is the gateway of"),
        (["orders", "--gateway", "orders"], "name an Endpoints config"),
        (["orders", "--var", "A=1"], "either a file or a live service"),
    ],
)
def test_what_cannot_be_imported_is_refused(team, cli, words, cause):
    managed_gateway(team)
    ran = cli(*IMPORT, *words)
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err

import pytest

from rampway.api import digest_of, routes_of
from rampway.files.text import read_text
from tests.support.api_documents import AT_REST, problems, rendered, submitted
from tests.support.grpc_descriptor import descriptor_set

HERE = "${backend_url}"
# For each: its variables, then how many routes it has, how many are ours and how many are open.
SAMPLES = {
    "api-gateway-auth.yaml": (
        {"ALLOWED_AUDIENCE_URL": HERE, "GATEWAY_HOSTNAME": "api.example.com"},
        (1, 1, 0),
    ),
    "ashdavies-openapi-config.yml": ({"backend_service_name": HERE}, (4, 4, 1)),
    "espv2-dynamic-routing.json": ({}, (2, 0, 2)),
    "google-docs-run-openapi3.yaml": ({"BACKEND_SERVICE_URL": HERE}, (1, 1, 1)),
    "locking-service.yaml": ({}, (11, 0, 2)),
    "quickstart-ratelimit.yaml": ({"YOUR-PROJECT-ID": "acme"}, (1, 1, 0)),
    "spinnaker-stats.yaml": ({}, (2, 0, 2)),
    "zaratsian-openapi-run.yaml.example": ({"BACKEND_APP_URL": HERE}, (3, 3, 3)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_real_document_renders_once_filled(samples, name):
    variables, counts = SAMPLES[name]
    config = rendered(read_text(samples / "openapi" / name), file=name, **variables)
    routes = config.routes
    ours, public = sum(r.ours for r in routes), sum(not r.needs_credentials for r in routes)
    assert (len(routes), ours, public) == counts
    assert (digest_of(config.files), routes_of(config.files, AT_REST)) == (config.digest, routes)
    again = rendered(config.files[0].contents.decode())
    assert (again.files, again.rewrites) == (config.files, ())


def test_the_real_grpc_config_keeps_its_second_backend(samples):
    text = read_text(samples / "openapi" / "osv-api_config.tftpl")
    methods = {"GetVulnById": ("get", "/v1/vulns/{id}"), "QueryAffectedBatch": None}
    descriptor = descriptor_set("osv.v1.OSV", methods)
    (unfilled,) = problems(text, descriptor=descriptor)
    assert "backend_batch_url" in unfilled.cure
    config = rendered(text, descriptor=descriptor, backend_batch_url="grpcs://batch.example.com")
    assert [(r.ours, r.needs_credentials) for r in config.routes] == [
        (True, False),
        (True, False),
        (False, False),
    ]
    assert submitted(config)["backend"]["rules"][1] == {
        "selector": "osv.v1.OSV.QueryAffectedBatch",
        "address": "grpcs://batch.example.com",
        "deadline": 60,
    }
    assert config.warnings == ()

import pytest

from rampway.api import Route
from rampway.api.probing import gateway_only_path, probe_path
from tests.support.api_documents import VERSION3, document, rendered


def get(path, *, locked=False, ours=True):
    return Route("GET", path, locked, ours, "")


UNDEFINED = "/rampway-probe"


@pytest.mark.parametrize(
    ("routes", "through", "gateway_only"),
    [
        ([get("/a"), get("/v1/health"), get("/healthz")], "/v1/health", UNDEFINED),
        ([get("/a", locked=True), get("/b/{id}")], UNDEFINED, UNDEFINED),
        ([get("/{page}", ours=False)], UNDEFINED * 2, UNDEFINED * 2),
        ([get("/**", ours=False), get("/b/{id}")], "/b/rampway-probe", None),
        ([get("/{rest=**}")], UNDEFINED, None),
        ([get("/**", locked=True, ours=False)], UNDEFINED, UNDEFINED),
        ([get("/**", ours=False), get("/a", locked=True)], "/a", "/a"),
        ([get("/**", ours=False)], None, None),
    ],
)
def test_no_probe_reaches_another_backend(routes, through, gateway_only):
    assert (probe_path(routes), gateway_only_path(routes)) == (through, gateway_only)


def test_version_3_writes_its_catch_all_on_the_parameter():
    rest = "parameters: [{name: rest, in: path, x-google-parameter: {pattern: '**'}}]"
    routes = rendered(document(operation=rest, path="/{rest}", head=VERSION3)).routes
    assert gateway_only_path(routes) is None

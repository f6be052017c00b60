"""The domains that the caller has verified in Search Console."""

from rampway.sandbox.controls import read
from rampway.sandbox.router import Router
from rampway.sandbox.wire import Json, Request, page
from rampway.sandbox.world import World


class Ownership:
    def __init__(self, world: World) -> None:
        self._verified = {"example.com"}

    def root_of(self, name: str) -> str:
        """The widest verified domain that covers `name`, or ""."""
        covering = (domain for domain in self._verified if f".{name}".endswith(f".{domain}"))
        return min(covering, key=len, default="")

    def list_domains(self, request: Request) -> Json:
        parent = f"projects/{request.params['project']}/authorizedDomains"
        found = [{"name": f"{parent}/{name}", "id": name} for name in sorted(self._verified)]
        return page(request, "domains", found)

    def verify(self, request: Request) -> Json:
        self._verified.add(read(request, {"domain": str}, "domain")["domain"])
        return {"verified": sorted(self._verified)}

    def unverify(self, request: Request) -> Json:
        self._verified.discard(read(request, {"domain": str}, "domain")["domain"])
        return {"verified": sorted(self._verified)}


def install(router: Router, world: World) -> None:
    ownership = world.part(Ownership)
    for parent in (
        "/apis/domains.cloudrun.com/v1/namespaces/{project}",
        "/v1/projects/{project}",
        "/v1/projects/{project}/locations/{region}",
    ):
        path, permission = parent + "/authorizeddomains", "run.domainmappings.list"
        router.add("GET", path, ownership.list_domains, api="run", permission=permission)
    router.add("POST", "/sandbox/domains:verify", ownership.verify)
    router.add("POST", "/sandbox/domains:unverify", ownership.unverify)

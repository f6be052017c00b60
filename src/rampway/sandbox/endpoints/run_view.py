"""What Endpoints needs to know of Cloud Run."""

from collections import Counter

from rampway.sandbox.hooks import Proxy, ServiceKey
from rampway.sandbox.run.store import Run
from rampway.sandbox.world import World


def service_at(world: World, host: str) -> ServiceKey | None:
    """The service that a run.app host, with or without a tag, or a mapped domain leads to."""
    service = world.part(Run).by_host.get(host.rpartition("---")[2])
    return service.key if service else world.hooks.resolve_host(host)


def sole_proxy(world: World, key: ServiceKey) -> Proxy | None:
    """The proxy that has all of a service's traffic, if one has."""
    service, shares = world.part(Run).services[key], Counter[str]()
    for route in service.routes:
        shares[route.revision] += route.percent
    found = (service.revisions.get(name) for name, share in shares.items() if share == 100)
    return next((revision.proxy for revision in found if revision), None)

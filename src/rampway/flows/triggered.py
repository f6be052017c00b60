"""How the listener runs a release."""

from rampway.flows.server import prefect_api
from rampway.plan.model import Request
from rampway.rollout.record import Release
from rampway.spec.bundle import Bundle
from rampway.steps.site import Site
from rampway.triggers.dispatch import RunEnd


class FlowCarrier:
    def submit(self, bundle: Bundle, request: Request, key: str) -> str | None:
        return None

    def end_of(self, run_id: str) -> RunEnd | None:
        return None

    def run(self, site: Site, bundle: Bundle, request: Request, found: Release | None) -> None:
        with prefect_api():
            from rampway.flows.release import run_release

            run_release(bundle, request, site=site, found=found)

"""The fleet flow: a task for each member, which Prefect starts once those before it have ended."""

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture, wait
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from rampway.fleet.campaign import Campaign, Carrier
from rampway.fleet.members import Member
from rampway.fleet.results import Result, exit_code, tally
from rampway.flows.release import run_release
from rampway.rollout.record import Release
from rampway.steps.site import Site

AT_ONCE = 100


def run_fleet(campaign: Campaign) -> dict[Member, Result]:
    results: dict[Member, Result] = {}

    @flow(name="fleet", task_runner=ThreadPoolTaskRunner(AT_ONCE), persist_result=False)  # type: ignore[call-overload,untyped-decorator,unused-ignore]
    def fleet() -> State[None]:
        campaign.open()
        futures: dict[Member, PrefectFuture[Any]] = {}
        for member in campaign.plan.members:
            before = [futures[one] for one in member.after]
            futures[member] = _submit(campaign, member, _in_this_process, before)
        wait(list(futures.values()))
        for future in futures.values():
            future.result()  # Raises what broke a task itself.
        results.update(campaign.close())
        ended = Failed if exit_code(results.values()) else Completed
        return ended(message=tally(result.state for result in results.values()))

    state = fleet(return_state=True)
    if not results:
        state.result()
    return results


def _submit(
    campaign: Campaign, member: Member, carry: Carrier, before: list[PrefectFuture[Any]]
) -> PrefectFuture[Any]:
    """A turn always completes, under its result's name, so that the next can tell why it waits."""

    @task(
        name=member.label, task_run_name=member.label, cache_policy=NO_CACHE, persist_result=False
    )
    def turn() -> State[None]:
        result = campaign.release(member, carry)
        return Completed(name=result.state.title().replace("_", ""), message=result.reason)

    return turn.submit(return_state=False, wait_for=before)


def _in_this_process(site: Site, release: Release) -> Release | None:
    return run_release(release.bundle, release.request, site=site, found=release)

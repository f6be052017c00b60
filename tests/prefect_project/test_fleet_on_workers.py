"""A fleet's releases become runs of the deployment, in order."""

import pytest

from tests.support.prefect_stack import until

pytestmark = pytest.mark.xdist_group("prefect")


def test_each_wave_is_handed_to_a_run_once_the_last_has_ended(project):
    stack, team = project.stack, project.team
    team.spec |= {"regions": [team.spec.pop("region"), "us-east1"], "rollout": {"stages": []}}

    def poll():
        wanted = [stack.deployment("release")["id"]]
        return stack.post("/deployments/get_scheduled_flow_runs", deployment_ids=wanted)

    until(lambda: poll() or stack.deployment("release")["status"] == "READY", "a ready deployment")
    command = stack.spawn("fleet", "rampway", "release", "--spec", str(team.path))
    for region in team.spec["regions"]:
        (run,) = until(poll, f"the run for {region}")
        assert run["parameters"]["service"] == f"orders-{region}"
        assert not [call for call in team.sandbox.writes() if region in call.path]
        assert project.turn(run["id"])["name"] == "Completed"
    assert command.wait(timeout=300) == 0
    assert (stack.folder / "fleet.log").read_text().endswith("2 promoted.\n")

"""The Python API, with the fixture that users get."""

import pytest

import rampway
from rampway import Pipeline, Refused
from tests.support.team import IMAGE

pytestmark = [pytest.mark.usefixtures("one_prefect_server"), pytest.mark.xdist_group("python")]

SPEC = f"""
project: acme-prod
region: europe-west1
service: {{name: orders, image: "{IMAGE}:v1"}}
rollout:
  stages: [{{percent: 50, duration: 4m, approval: true}}]
"""


@pytest.fixture
def orders(rampway_sandbox, tmp_path):
    (tmp_path / "rampway.yaml").write_text(SPEC)
    return Pipeline(tmp_path / "rampway.yaml", by="tester")


def test_plan_release_approve_and_roll_back(orders, rampway_sandbox):
    plan = orders.plan()
    assert ("image" in [change.field for change in plan.changes], plan.warnings) == (True, ())
    assert orders.release(checksum=plan.checksum).ok
    assert orders.release().phase == "unchanged"
    old = orders.status().traffic[0].revision

    waiting = orders.release(image=f"{IMAGE}:v2", env={"A": "1"})
    assert (waiting.ok, waiting.phase, "approval" in waiting.reason) == (False, "waiting", True)
    done = orders.approve()
    assert (done.ok, done.status.release.approvals[0].by) == (True, "tester")

    now = orders.rollback()
    assert [(share.revision, share.percent) for share in now.traffic] == [(old, 100)]


def test_bad_input_raises_with_its_cause(orders):
    with pytest.raises(Refused) as refusal:
        orders.plan(env={"PORT": "80"})
    assert "PORT is reserved" in refusal.value.problems[0].cause


def test_a_release_inside_a_flow_is_its_subflow(orders):
    from prefect import flow
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    @flow
    def ship():
        return orders.release().ok

    state = ship(return_state=True)
    with get_client(sync_client=True) as client:
        parent = FlowRunFilter(parent_flow_run_id={"any_": [state.state_details.flow_run_id]})
        (child,) = client.read_flow_runs(flow_run_filter=parent)
    assert (state.result(), child.name) == (True, "orders orders:v1")


def test_an_internal_name_is_not_exported():
    assert not hasattr(rampway, "Site")

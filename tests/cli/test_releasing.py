"""The contract of the commands that release: flags, JSON and exit codes, through the real flow."""

from pathlib import Path

import pytest

from tests.support.team import IMAGE, PROJECT

pytestmark = [pytest.mark.usefixtures("one_prefect_server"), pytest.mark.xdist_group("releasing")]


def flow_runs(flow_run_name):
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    with get_client(sync_client=True) as client:
        named = FlowRunFilter(name={"any_": [flow_run_name]})
        return client.read_flow_runs(flow_run_filter=named)


def test_a_first_release_with_everything_then_nothing_to_do(cli, team, sandbox):
    sandbox.add_secret(PROJECT, "db-password", "hunter2")
    team.service["secrets"] = {"DB_PASSWORD": "db-password"}
    team.spec["domains"] = [{"name": "api.example.com", "dns_zone": "example-com"}]
    team.use_api("/orders")
    before = len(sandbox.writes())

    plan = cli("plan", "--json")
    assert (plan.code, len(sandbox.writes())) == (0, before)
    resources = {change["resource"] for change in plan.json["changes"]}
    assert resources == {"service", "gateway", "api", "iam", "domain", "dns"}
    assert set(plan.json["changes"][0]) == {"resource", "field", "before", "after"}

    first = cli("release", "--json", "--checksum", plan.json["checksum"])
    assert (first.code, first.json["phase"]) == (0, "promoted")
    assert first.json["domains"][0]["state"] == "pending"
    assert "Plan for orders" in first.err

    written = len(sandbox.writes())
    again = cli("release")
    assert (again.code, "No changes" in again.out, len(sandbox.writes())) == (0, True, written)
    stored = b"".join(path.read_bytes() for path in team.folder.rglob("*") if path.is_file())
    assert b"hunter2" not in stored + (plan.out + first.out + first.err).encode()


@pytest.mark.parametrize(
    ("tag", "code"), [("v2-crash", 3), ("v2-missing", 2), ("v2-errors", 3), ("v2-slow", 3)]
)
def test_a_bad_image_has_its_exit_code_and_leaves_the_old_revision(cli, team, tag, code):
    team.promote()
    old = team.split()
    ran = cli("release", "--image", f"{IMAGE}:{tag}", "--json")
    assert (ran.code, team.split()) == (code, old)
    assert ran.json["phase"] == "rolled_back" if code == 3 else tag in ran.json["error"]


def test_a_rejected_release_is_no_success_in_prefect_and_leaves_a_report(cli, team):
    team.promote()
    ran = cli("release", "--image", f"{IMAGE}:v9-errors", "--json")
    (run,) = flow_runs("orders orders:v9-errors")
    assert (run.state.is_failed(), run.state.name) == (True, "RolledBack")
    assert "<svg" in Path(ran.json["report"]).read_text()


def test_a_first_release_that_cannot_start_fails(cli):
    ran = cli("release", "--image", f"{IMAGE}:v1-crash", "--json")
    assert (ran.code, ran.json["phase"]) == (1, "failed")


def test_a_failed_domain_fails_the_command_and_keeps_the_release(cli, team, sandbox):
    team.spec["domains"] = [{"name": "api.example.com", "dns_zone": "example-com"}]
    sandbox.fault(method="POST", path="domainmappings", status=400)
    ran = cli("release", "--json")
    assert (ran.code, list(team.split().values())) == (1, [100])
    assert "api.example.com" in ran.json["reason"]


def test_a_domain_that_was_broken_before_is_no_success_in_prefect(cli, team, sandbox):
    team.promote()
    sandbox.control("domains:hold", domain="api.example.com")
    team.spec["domains"] = [{"name": "api.example.com"}]
    assert team.release().phase == "failed"

    assert cli("release", "--image", f"{IMAGE}:v8").code == 1

    (run,) = flow_runs("orders orders:v8")
    assert (run.state.name, "api.example.com has failed" in run.state.message) == ("Failed", True)


def test_approval_waits_refuses_another_release_and_goes_on(cli, team):
    team.promote()
    team.spec["rollout"]["stages"][1]["approval"] = True

    waiting = cli("release", "--image", f"{IMAGE}:v2", "--env", "GREETING=a=b, c", "--json")
    assert (waiting.code, waiting.json["phase"]) == (4, "waiting")
    assert sorted(share["percent"] for share in waiting.json["traffic"]) == [20, 80]
    other = cli("release", "--image", f"{IMAGE}:v3")
    assert (other.code, waiting.json["release"]["id"] in other.err) == (2, True)
    assert cli("approve", "--checksum", "0000").code == 2

    assert cli("approve", "--checksum", waiting.json["release"]["checksum"]).code == 0
    assert team.env()["GREETING"] == "a=b, c"
    phases = [one["phase"] for one in cli("history", "--json").json["releases"]]
    assert phases == ["promoted", "promoted"]


def test_pause_holds_and_resume_finishes(cli, team):
    team.promote()
    team.release("v2", detach=True)
    assert cli("pause", "--json").json["phase"] == "waiting"
    assert cli("release", "--image", f"{IMAGE}:v2").code == 4
    resumed = cli("resume", "--json")
    assert (resumed.code, resumed.json["phase"]) == (0, "promoted")


def test_rollback_undoes_a_finished_release(cli, team):
    assert cli("status", "--json").json["phase"] == "none"
    team.promote()
    old = team.split()
    team.promote("v2")

    assert (cli("rollback", "--json").code, team.split()) == (0, old)

    now = cli("status", "--json")
    assert (now.code, now.json["phase"]) == (0, "rolled_back")
    assert "pinned" in cli("status").out


def test_a_passing_fault_is_retried_by_the_task_and_a_lasting_one_is_not(cli, team, sandbox):
    sandbox.fault(method="POST", path=r"/services(\?|$)", status=403)
    assert cli("release").code == 1
    assert [call.status for call in sandbox.writes()] == [403]

    sandbox.clear_faults()
    sandbox.fault(method="POST", path=r"/services(\?|$)", status=503, count=2)
    assert (cli("release").code, len(team.revisions())) == (0, 1)


def test_a_step_that_prefect_ends_as_crashed_does_not_count_as_done(cli, team):
    team.promote()
    old = team.split()
    team.spec["rollout"]["checks"] = [{"call": "tests.support.checks:cut_off"}]
    ran = cli("release", "--image", f"{IMAGE}:v2")
    assert (ran.code, team.status().phase, team.split()) == (1, "preparing", old)
    assert "the step checks" in ran.err


def test_an_approval_does_not_bring_back_what_was_rolled_back_elsewhere(cli, team):
    team.promote()
    old, state = team.split(), team.spec["state"]
    team.spec["rollout"]["stages"][1]["approval"] = True
    waiting = team.release("v2")
    team.spec["state"] = str(team.folder / "another machine")
    team.rollback()
    team.spec["state"] = state

    ran = cli("approve", "--json")
    assert (ran.code, ran.json["release"]["id"], team.split()) == (3, waiting.id, old)


def test_a_report_that_cannot_be_written_does_not_fail_the_release(cli, team):
    team.promote()
    (team.folder / "home").write_text("not a folder")
    ran = cli("release", "--image", f"{IMAGE}:v2", "--json")
    assert (ran.code, ran.json["phase"], "report" in ran.json) == (0, "promoted", False)
    assert "cannot be written" in ran.err

"""What a release shows in the Prefect UI."""

from prefect.artifacts import create_markdown_artifact

from rampway.plan.model import Plan
from rampway.plan.render import as_markdown
from rampway.rollout.record import Release
from rampway.steps.reports import markdown_of


def publish_plan(plan: Plan) -> None:
    create_markdown_artifact(as_markdown(plan), key=f"{plan.backend.name}-plan", description="Plan")


def publish_report(release: Release) -> None:
    key = f"{release.plan.backend.name}-report"
    create_markdown_artifact(markdown_of(release), key=key, description="Report")

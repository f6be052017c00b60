"""The team's release flow: Rampway's, with the checks in tasks/ added to each spec's."""

from rampway import Check
from rampway.flows import release_flow
from tasks.smoke import smoke_test

release = release_flow(
    checks=[
        # Take `report_only` away once the test asks for a path that your services have.
        Check(call=f"{smoke_test.__module__}:smoke_test", when="before_traffic", report_only=True),
    ]
)

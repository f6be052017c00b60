"""The team's own checks. Each is given the candidate, and shows as a task in the run's graph."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from rampway import Candidate


@task(cache_policy=NO_CACHE)
def smoke_test(candidate: Candidate) -> bool:
    """Return False to reject the candidate; an exception means that it could not be tested."""
    return candidate.get("/").status < 500

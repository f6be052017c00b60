"""A check runs before any traffic and after each stage. A failed assert rolls the release back."""

import json

from rampway import Candidate


def names_its_revision(candidate: Candidate) -> None:
    reply = candidate.get("/status")
    assert reply.status == 200, f"/status answered {reply.status}"
    assert json.loads(reply.body)["revision"] == candidate.revision, "another revision answered"

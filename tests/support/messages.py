"""Pub/Sub messages in the shapes that Google documents, as (data, attributes), and rules."""

import json

from tests.support.team import IMAGE, PROJECT, REGION

DIGEST = "sha256:" + "ab" * 32
RULES = {
    "push": {"tags": ["v*", "prod"]},
    "build": {"tags": "ci-*", "branches": "main"},
    "secret": {"topic": "secrets"},
    "alert": {"topic": "alerts"},
    "schedule": {"topic": "nightly", "tag": "stable"},
    "request": {"topic": "requests", "rollback": True},
}


def as_json(body, **attributes):
    return json.dumps(body).encode(), attributes


def push(tag, digest=DIGEST, repository=IMAGE, action="INSERT"):
    names = {"digest": digest and f"{repository}@{digest}", "tag": tag and f"{repository}:{tag}"}
    return as_json({"action": action, **{k: name for k, name in names.items() if name}})


def build(tag, digest=DIGEST, repository=IMAGE, status="SUCCESS", tags=(), **substitutions):
    body = {
        "id": "0b1c5e0a-7a55-4f0e-9c53-3f1f6f0d2a11",
        "projectId": PROJECT,
        "status": status,
        "steps": [{"name": "gcr.io/cloud-builders/docker", "args": ["build", "."]}],
        "images": [f"{repository}:{tag}"],
        "results": {"images": [{"name": f"{repository}:{tag}", "digest": digest}]},
        "substitutions": {"BRANCH_NAME": "main", **substitutions},
        "tags": list(tags),
    }
    return as_json(body, buildId=body["id"], status=status)


def secret(name, version=2, project=PROJECT, event="SECRET_VERSION_ADD"):
    path = f"projects/{project}/secrets/{name}"
    return as_json(
        {"name": f"{path}/versions/{version}", "state": "ENABLED"},
        eventType=event,
        dataFormat="JSON_API_V1",
        secretId=path,
        versionId=f"{path}/versions/{version}",
        timestamp="2026-01-05T01:00:00.123456-08:00",
    )


def alert(started_at, incident="0.n1", state="open", policy="Orders 5xx", **labels):
    labels = {"project_id": PROJECT, "location": REGION, "service_name": "orders", **labels}
    body = {
        "incident_id": incident,
        "scoping_project_id": PROJECT,
        "scoping_project_number": 123456789012,
        "started_at": int(started_at),
        "ended_at": None if state == "open" else int(started_at) + 60,
        "state": state,
        "resource": {
            "type": "cloud_run_revision",
            "labels": {k: value for k, value in labels.items() if value is not None},
        },
        "policy_name": policy,
        "condition_name": "5xx above 1%",
    }
    return as_json({"incident": body, "version": "1.2"})


def request(**fields):
    return as_json({"service": "orders", **fields})

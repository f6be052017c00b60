"""A backend and a gateway in managed mode, as a team would have made them without Rampway."""

import base64
import json

from rampway.sandbox.images import ESPV2_REPOSITORY
from tests.support.team import IMAGE, PROJECT, REGION, SERVICES, api

API_NAME = "api.example.com"


def document(name, backend_url, *paths):
    return api(*paths) | {"host": name, "x-google-backend": {"address": backend_url}}


def managed_gateway(team, name="front"):
    sandbox, service = team.sandbox, f"/v1/services/{API_NAME}"
    if sandbox.request("GET", service).status != 200:
        backend = sandbox.deploy(PROJECT, REGION, "orders", f"{IMAGE}:v1")
        sandbox.call(
            "POST", "/v1/services", {"serviceName": API_NAME, "producerProjectId": PROJECT}
        )
        sandbox.advance(600)
        text = json.dumps(document(API_NAME, backend["uri"], "/orders")).encode()
        file = {
            "filePath": "openapi.json",
            "fileType": "OPEN_API_JSON",
            "fileContents": base64.b64encode(text).decode(),
        }
        sandbox.call("POST", f"{service}/configs:submit", {"configSource": {"files": [file]}})
        sandbox.advance(600)
        shares = {sandbox.call("GET", f"{service}/configs")["serviceConfigs"][0]["id"]: 100}
        sandbox.call(
            "POST", f"{service}/rollouts", {"trafficPercentStrategy": {"percentages": shares}}
        )
        sandbox.advance(600)
        sandbox.call("POST", f"/v1/projects/{PROJECT}/services/{API_NAME}:enable", {})
    env = [{"name": "ENDPOINTS_SERVICE_NAME", "value": API_NAME}]
    container = {"image": f"{ESPV2_REPOSITORY}:2", "env": env}
    sandbox.deploy(PROJECT, REGION, name, "", template={"containers": [container]})
    public = {"bindings": [{"role": "roles/run.invoker", "members": ["allUsers"]}]}
    sandbox.call("POST", f"{SERVICES}/{name}:setIamPolicy", {"policy": public})
    sandbox.advance(600)

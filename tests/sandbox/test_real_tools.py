"""Real gcloud and the real Terraform provider take the sandbox for Cloud Run."""

from tests.support.tools import PROJECT, REGION

SERVICES = f"/v2/projects/{PROJECT}/locations/{REGION}/services"

CONFIGURATION = """
resource "google_cloud_run_v2_service" "new" {
  name                = "new"
  location            = "europe-west1"
  deletion_protection = false
  scaling { max_instance_count = 20 }
  template {
    containers {
      image = "gcr.io/acme/app:TAG"
      env {
        name = "PASSWORD"
        value_source {
          secret_key_ref {
            secret  = "password"
            version = "1"
          }
        }
      }
    }
  }
}
resource "google_cloud_run_service" "old" {
  name     = "old"
  location = "europe-west1"
  template {
    metadata { annotations = { "autoscaling.knative.dev/maxScale" = "3" } }
    spec {
      containers { image = "gcr.io/acme/app:TAG" }
    }
  }
}
"""


def test_gcloud_deploys_tags_and_moves_traffic(sandbox, gcloud):
    sandbox.add_secret(PROJECT, "password")
    deploy = ("run", "deploy", "orders", "--image")
    gcloud(*deploy, "gcr.io/acme/app:v1", "--allow-unauthenticated", "--set-secrets=PW=password:1")
    gcloud(*deploy, "gcr.io/acme/app:v2", "--no-traffic", "--tag=next")
    sandbox.advance(120)
    service = sandbox.call("GET", f"{SERVICES}/orders")
    (variable,) = service["template"]["containers"][0]["env"]
    assert variable["valueSource"] == {"secretKeyRef": {"secret": "password", "version": "1"}}
    assert sandbox.get(service["uri"]).json["image"] == "gcr.io/acme/app:v1"

    gcloud("run", "services", "update-traffic", "orders", "--to-tags=next=100")
    assert sandbox.get(service["uri"]).json["image"] == "gcr.io/acme/app:v2"
    assert len(gcloud.json("run", "revisions", "list", "--service=orders")) == 2

    crashed = gcloud(*deploy, "gcr.io/acme/app:v3-crash", check=False)
    assert crashed.returncode == 1
    assert "failed to start" in crashed.stderr


def test_terraform_creates_and_updates_with_both_resources(sandbox, terraform):
    sandbox.add_secret(PROJECT, "password")
    terraform.apply(CONFIGURATION.replace("TAG", "v1"))
    terraform.apply(CONFIGURATION.replace("TAG", "v2"))
    assert terraform.drift() == ""
    for name in ("new", "old"):
        url = sandbox.call("GET", f"{SERVICES}/{name}")["uri"]
        assert sandbox.get(url, headers=sandbox.bearer(url)).json["image"] == "gcr.io/acme/app:v2"

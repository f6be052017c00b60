# What Rampway keeps for a service with a gateway and a domain.

resource "google_cloud_run_v2_service" "backend" {
  project             = local.project
  name                = "orders"
  location            = "europe-west1"
  deletion_protection = false
  scaling { max_instance_count = 20 }
  template {
    containers {
      image = local.image
      env {
        name  = "LOG_LEVEL"
        value = "info"
      }
      env {
        name = "DB_PASSWORD"
        value_source {
          secret_key_ref {
            secret  = "db-password"
            version = "1"
          }
        }
      }
    }
  }
}

resource "google_endpoints_service" "api" {
  project        = local.project
  service_name   = local.endpoints_name
  openapi_config = local.document
}

resource "google_service_account" "gateway" {
  project    = local.project
  account_id = "orders-gateway"
}

resource "google_cloud_run_v2_service" "gateway" {
  project             = local.project
  name                = "orders-gateway"
  location            = "europe-west1"
  deletion_protection = false
  scaling { max_instance_count = 20 }
  template {
    service_account = google_service_account.gateway.email
    containers { image = local.gateway_image }
  }
}

resource "google_cloud_run_v2_service_iam_member" "gateway_calls_backend" {
  project  = local.project
  location = "europe-west1"
  name     = google_cloud_run_v2_service.backend.name
  role     = "roles/run.invoker"
  member   = google_service_account.gateway.member
}

resource "google_cloud_run_v2_service_iam_member" "public" {
  project  = local.project
  location = "europe-west1"
  name     = google_cloud_run_v2_service.gateway.name
  role     = "roles/run.invoker"
  member   = "allUsers"
}

resource "google_endpoints_service_iam_member" "controller" {
  service_name = google_endpoints_service.api.service_name
  role         = "roles/servicemanagement.serviceController"
  member       = google_service_account.gateway.member
}

resource "google_cloud_run_domain_mapping" "api" {
  project  = local.project
  name     = "${local.project}.example.com"
  location = "europe-west1"
  metadata { namespace = local.project }
  spec { route_name = google_cloud_run_v2_service.gateway.name }
}

resource "google_dns_record_set" "api" {
  project      = local.project
  managed_zone = "example-com"
  name         = "${local.project}.example.com."
  type         = "CNAME"
  ttl          = 300
  rrdatas      = ["ghs.googlehosted.com."]
}

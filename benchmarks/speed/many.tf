resource "google_cloud_run_v2_service" "service" {
  count               = local.count
  name                = "service-${count.index}"
  location            = "europe-west1"
  deletion_protection = false
  scaling { max_instance_count = 20 }
  template {
    containers { image = "${local.image}-${count.index}:v1" }
  }
}

# A private backend behind Cloud Endpoints, with a secret, a domain and shared state.
project: acme-prod
region: europe-west1
state: gs://acme-releases/rampway

service:
  name: orders
  image: europe-docker.pkg.dev/acme-prod/apps/orders:v1
  secrets:
    DB_PASSWORD: db-password

gateway:
  openapi: openapi.yaml
  min_instances: 1

domains:
  - {name: api.example.com, dns_zone: example-com}

# Tighter gates, a probe, a check in Python, and a person's approval before half the traffic.
project: acme-prod
region: europe-west1

service:
  name: payments
  image: europe-docker.pkg.dev/acme-prod/apps/payments:v1

rollout:
  stages:
    - {percent: 10, duration: 10m}
    - {percent: 50, duration: 10m, approval: true}
  gates:
    errors: {margin: 0.25, max_percent: 2}
    latency: {max_ms: 800, percentile: 99}
  probes:
    - {path: /status, status: 200}
  checks:
    - call: smoke:names_its_revision
  watch: 10m

# An example; put one folder here for each of your services.
project: acme-prod
region: europe-west1
# state: gs://acme-releases/rampway   # Needed as soon as a worker runs on another machine.

service:
  name: orders
  image: europe-docker.pkg.dev/acme-prod/apps/orders:v1
  env: {LOG_LEVEL: info}

rollout:
  stages:
    - {percent: 5, duration: 10m}
    - {percent: 50, duration: 30m, approval: true}

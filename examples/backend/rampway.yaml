# One public service, with no gateway. Google's sample image works as it is.
project: acme-prod
region: europe-west1

service:
  name: hello
  image: us-docker.pkg.dev/cloudrun/container/hello
  public: true
  cpu: 1
  memory: 256Mi
  max_instances: 10
  env:
    LOG_LEVEL: info
    WORKERS: 4
  keep_revisions: 20

rollout:
  stages:
    - {percent: 10, duration: 5m}
    - {percent: 50, duration: 10m}

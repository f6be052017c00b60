# The image of workers and of flow runs. Build it from the project's root:
#   docker build -f deployments/Dockerfile -t IMAGE .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE .ci/constraints.txt /tmp/package/
COPY src /tmp/package/src
RUN pip install --no-cache-dir -c /tmp/package/constraints.txt /tmp/package \
    && rm -r /tmp/package \
    && useradd --create-home rampway

# `prefect deploy` records its working folder, so deploy from inside this image.
WORKDIR /opt/rampway
COPY prefect.yaml ./
COPY flows flows
COPY tasks tasks
COPY blocks blocks
COPY deployments/specs deployments/specs
COPY deployments/work-pool.json deployments/

USER rampway
ENV PYTHONUNBUFFERED=1
CMD ["prefect", "worker", "start", "--pool", "rampway", "--install-policy", "never", "--with-healthcheck"]

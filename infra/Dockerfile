# The harness as an image, for a Docker work pool and for compose.yaml. Build it from the repository's top:
#   docker build -f infra/Dockerfile -t research-harness .
ARG BASE=python:3.12-slim
FROM ${BASE}

# Mounted projects belong to users of the host, and git would refuse them.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*'

COPY . /src
RUN python3 -m venv /opt/research \
    && /opt/research/bin/pip install --no-cache-dir "/src[dask,docker-pool]" \
    && rm -r /src

ENV PATH=/opt/research/bin:${PATH} \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
CMD ["research", "--help"]

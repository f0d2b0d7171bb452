# From the repository's root: docker build -f deploy/Dockerfile -t loopwatch:0.2.0 .
FROM python:3.12.11-slim-bookworm AS base

FROM base AS build
ARG EXTRAS=postgres
COPY . /src
RUN python -m venv /opt/loopwatch \
 && /opt/loopwatch/bin/pip install --no-cache-dir --disable-pip-version-check "/src[${EXTRAS}]"

FROM base
ARG EXTRAS
# LightGBM's wheel relies on the system's OpenMP.
RUN case "${EXTRAS}" in *forecast*) \
      apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* ;; \
    esac
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data loopwatch \
 && install -d -o loopwatch -g loopwatch -m 0750 /data
COPY --from=build /opt/loopwatch /opt/loopwatch
COPY deploy/health.py /opt/loopwatch/health.py

# Beyond loopback it starts only with LOOPWATCH_TOKEN and LOOPWATCH_ADMIN_TOKEN, or with --insecure.
ENV PATH=/opt/loopwatch/bin:$PATH \
    LOOPWATCH_GRPC=0.0.0.0:4317 \
    LOOPWATCH_HTTP=0.0.0.0:4318 \
    LOOPWATCH_WEB=0.0.0.0:9464 \
    LOOPWATCH_DATA=/data

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318 9464
HEALTHCHECK --interval=10s --timeout=6s --start-period=60s CMD ["python", "/opt/loopwatch/health.py"]
ENTRYPOINT ["loopwatch"]
CMD ["serve"]

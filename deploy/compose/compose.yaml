# The whole stack on one machine. Every port is published on loopback only. See docs/deployment.md.
#
#   docker compose -f deploy/compose/compose.yaml --profile demo up --build
name: loopwatch

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  processor:
    <<: *service
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command:
      - serve
      - --insecure  # tokens still apply if you set them
      - --forward=grpc://jaeger:4317
      - --mark-silent-errors
      - --trace-url=http://localhost:16686/trace/{trace_id}
    environment:
      LOOPWATCH_TOKEN: ${LOOPWATCH_TOKEN:-}
      LOOPWATCH_READ_TOKEN: ${LOOPWATCH_READ_TOKEN:-}
      LOOPWATCH_ADMIN_TOKEN: ${LOOPWATCH_ADMIN_TOKEN:-}
      LOOPWATCH_CONFIG: /etc/loopwatch/loopwatch.yaml
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318", "127.0.0.1:9464:9464"]
    volumes:
      - ./loopwatch.yaml:/etc/loopwatch/loopwatch.yaml:ro
      - processor:/data
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 60s
    depends_on: [jaeger]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.35.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      # Everyone may look, and nobody can log in, so there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/loopwatch/dashboards/health.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/loopwatch.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/loopwatch.yaml:ro
      - ../../grafana/json:/etc/loopwatch/dashboards:ro

  jaeger:  # keeps its traces in memory
    <<: *service
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]

  demo:
    <<: *service
    profiles: [demo]
    restart: "no"
    build: {context: ../.., dockerfile: deploy/Dockerfile, args: {EXTRAS: demo}}
    command: [demo, "--endpoint=processor:4317"]
    environment:
      LOOPWATCH_TOKEN: ${LOOPWATCH_TOKEN:-}
    healthcheck: {disable: true}
    depends_on:
      processor: {condition: service_healthy}
      prometheus: {condition: service_started}

volumes:
  processor:
  prometheus:
  alertmanager:

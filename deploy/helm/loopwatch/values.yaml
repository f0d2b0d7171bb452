image:
  repository: loopwatch  # build deploy/Dockerfile, and push it to your registry
  tag: ""  # by default, the chart's version
  pullSecrets: []

# The Secret that you create. Keys: token, admin-token, read-token (optional), and for scale-out either
# postgres-password or database-url. By default it is named like the release.
secret: ""

# The processor's settings: see docs/configuration.md. A change restarts the pods.
settings:
  # forward: grpc://tempo.tracing:4317
  # trace_url: https://jaeger.example.com/trace/{trace_id}
  mark_silent_errors: true
  # These two, and room for the checkpoint, must fit in the volume.
  journal_size: 2GB
  store_size: 5GB

# More variables for the processor, as in a pod's spec. Use it for settings that are secret.
env: []

storage:
  size: 10Gi
  className: ""

resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {cpu: "2", memory: 2Gi}  # enough for an `open_memory` of 1GB

nodeSelector: {}
tolerations: []

# Several processors that share PostgreSQL, behind Collectors that route by trace id. See docs/deployment.md.
scaleOut:
  enabled: false
  replicas: 3
  collector:
    image: otel/opentelemetry-collector-contrib:0.164.1
    replicas: 2  # each works out the same replica for a trace
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: "2", memory: 1Gi}
  # One server with no backups, to start with. For your own, switch this off, and put its URL in the Secret.
  postgres:
    enabled: true
    image: postgres:17.6-bookworm
    storage: 20Gi
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: "2", memory: 2Gi}

monitoring:
  # These two need the Prometheus Operator's resource types.
  serviceMonitor: true
  rules: true
  # ConfigMaps with the label `grafana_dashboard`, which Grafana's sidecar loads.
  dashboards: true
  # Added to all three, for a Prometheus that selects by label: {release: kube-prometheus-stack}.
  labels: {}
  # Rules made for your own thresholds and links, in place of ours: --set-file monitoring.rulesFile=rules.yml
  rulesFile: ""

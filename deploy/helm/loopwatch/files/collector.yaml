# Routes spans and logs to the processors by trace id. It needs POD_IP, LOOPWATCH_RING and LOOPWATCH_TOKEN.
extensions:
  health_check:
    endpoint: ${env:POD_IP}:13133
  bearertokenauth:  # or anyone could send spans with the Collector's token
    token: ${env:LOOPWATCH_TOKEN}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:POD_IP}:4317
        max_recv_msg_size_mib: 64
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: ${env:POD_IP}:4318
        max_request_body_size: 67108864
        auth: {authenticator: bearertokenauth}

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  load_balancing:
    routing_key: traceID  # the default for spans, but newer Collectors route logs by service
    resolver:
      dns:
        hostname: ${env:LOOPWATCH_RING}
        port: "4317"
    # Queue and retry here, not for each replica, so that a retry finds the replica that has the trace now.
    timeout: 30s
    sending_queue:
      enabled: true
      sizer: bytes
      queue_size: 300_000_000
      # One at a time keeps the order. With more, retries let a run's end overtake its steps, and it is judged in parts.
      num_consumers: 1
      batch:  # each request is divided among the replicas, and small ones cost more for each span
        flush_timeout: 200ms
        min_size: 4_000_000
        max_size: 60_000_000
    retry_on_failure:  # this exporter has no default back-off, and would retry without a pause
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      multiplier: 1.5
      randomization_factor: 0.5
      max_elapsed_time: 600s
    protocol:
      otlp:
        timeout: 20s
        headers:
          authorization: Bearer ${env:LOOPWATCH_TOKEN}
        tls:
          insecure: true
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false

service:
  extensions: [health_check, bearertokenauth]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]

# Adds loopwatch to a Collector that you already run, and changes none of its pipelines:
#
#   otelcol --config=yours.yaml --config=beside.yaml
#
# It takes a copy from your `otlp` receiver, so it sees every span before your sampler does.
exporters:
  otlp/loopwatch:  # named `otlp_grpc` since 0.144; older Collectors know only this name, and newer ones still take it
    endpoint: ${env:LOOPWATCH_ENDPOINT}
    headers:
      authorization: Bearer ${env:LOOPWATCH_TOKEN}
    tls:
      insecure: true  # remove this if the processor has --tls-cert
    timeout: 30s
    # While this queue is full, the receiver refuses requests, and your pipelines see the retries as duplicates.
    sending_queue:
      queue_size: 2000
    retry_on_failure:
      max_elapsed_time: 120s

service:
  pipelines:
    traces/loopwatch:
      receivers: [otlp]
      exporters: [otlp/loopwatch]
    logs/loopwatch:  # for gen_ai.evaluation.result events; remove it if you send none
      receivers: [otlp]
      exporters: [otlp/loopwatch]

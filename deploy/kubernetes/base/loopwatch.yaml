# The processor's settings: see docs/configuration.md. A change restarts the pods.
# forward: grpc://tempo.tracing:4317
# trace_url: https://jaeger.example.com/trace/{trace_id}
mark_silent_errors: true
# open_memory: 1GB  # past some 75,000 open runs: see docs/deployment.md

# These two, and room for the checkpoint, must fit in the volume.
journal_size: 2GB
store_size: 5GB

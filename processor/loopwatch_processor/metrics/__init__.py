"""The metrics: what they are, how verdicts are counted, and how Prometheus reads them."""

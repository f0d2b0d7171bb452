"""Fleet breakers: what counts against a tool, when its breaker opens, and how it closes. Time is passed in."""

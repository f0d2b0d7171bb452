"""Microsoft Agent Framework. Middleware would miss the agents that exist already, so the adapter patches."""

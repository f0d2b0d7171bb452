"""The agents that a drill runs: a built-in one, or code in the drill's own process. `_injection` has the faults."""

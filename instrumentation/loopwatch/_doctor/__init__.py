"""The agent's side of `loopwatch doctor`. Nothing here is imported unless the doctor asks."""

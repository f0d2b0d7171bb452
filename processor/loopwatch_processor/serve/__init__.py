"""`loopwatch serve`: the stages wired together as one long-running process."""

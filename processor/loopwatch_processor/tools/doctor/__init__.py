"""Checks a set-up. What only the agent's side knows is asked of a child process."""

"""Follows each signal to the agent that has to act, and through what that agent does."""

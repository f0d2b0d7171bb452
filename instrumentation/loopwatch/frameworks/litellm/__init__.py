"""LiteLLM's `completion`, for every provider behind it."""

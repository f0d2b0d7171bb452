"""What happens at an open breaker: `enforcement` decides, and `tools` and `models` carry that out."""

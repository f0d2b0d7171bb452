"""What happens at an open breaker: `gate` finds it, `enforcement` decides, and `steering` carries that out."""

"""Circuit breakers, within one run and across the fleet."""

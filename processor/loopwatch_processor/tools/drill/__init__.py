"""`loopwatch drill` and its pytest fixture. Every pytest run imports this package, so it imports nothing."""

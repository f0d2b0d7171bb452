"""`loopwatch evaluate`: traces against cases with expected calls, and the optional judge."""

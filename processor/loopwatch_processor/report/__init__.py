"""The report of `loopwatch analyze`."""

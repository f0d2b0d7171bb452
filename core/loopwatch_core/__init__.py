"""The rules that judge a feedback loop. Pure: no I/O and no clock. Not a public API."""

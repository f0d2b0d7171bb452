"""Sends every span on to a trace backend, with what loopwatch found added and nothing removed."""

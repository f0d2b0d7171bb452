"""LOOPWATCH_WATCH: makes steps of the functions that it names, with no change to their code."""

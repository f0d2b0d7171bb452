"""Errors that the user can fix."""


class UsageError(Exception):
    """Bad usage, settings or input. The message names the cause and what to do; commands exit with 2."""

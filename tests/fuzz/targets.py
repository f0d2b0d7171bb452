"""Every target, by name. Importing a module registers its own."""

from tests.fuzz import otlp, results, state, trace_files, user_files  # noqa: F401
from tests.fuzz.target import TARGETS

__all__ = ["TARGETS"]

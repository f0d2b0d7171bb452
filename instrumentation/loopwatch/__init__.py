"""Feedback-loop instrumentation for agent frameworks."""

from loopwatch._lifecycle import instrument, uninstrument

__all__ = ["instrument", "uninstrument"]

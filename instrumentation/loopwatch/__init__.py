"""Feedback-loop instrumentation for agent frameworks."""

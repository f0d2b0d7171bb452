"""Carries the current step into other threads, processes and services."""

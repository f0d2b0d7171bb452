"""Reads what is sent to models and what they reply. The agent gives it live values, and the processor those in spans.

A provider's module has `read_request`, `read_messages`, `read_reply` and an `Assembly`. `messages` is for lists of
messages whose format is not known.
"""

"""CrewAI.

Its hooks get an exception only as text, and its listeners run on other threads, so the adapter patches instead.
A function that other modules import by name is patched in those, where it can be restored.
"""

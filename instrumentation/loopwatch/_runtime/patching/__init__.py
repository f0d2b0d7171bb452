"""Runs a framework's or the app's functions as steps. Begin with `patches`.

wrapt would replace about 40 of these lines. The rest is generators, steering and undo, which it does not have.
"""

"""Runs a framework's or the app's functions as steps. Begin with `patches`."""

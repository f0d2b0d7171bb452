"""The span processor and the command line. Not a public Python API."""

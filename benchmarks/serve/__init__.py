"""The processor beside the read-all baseline. `python -m benchmarks.serve --help` lists the rows."""

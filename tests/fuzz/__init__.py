"""Fuzz targets for the parsers. Hypothesis drives them in the tests, and atheris in `python -m tests.fuzz`."""

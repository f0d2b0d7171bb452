"""The input side of `analyze`, `diff` and `evaluate`: files, folders and standard input, as OTLP batches.

`reader` opens each file, `files` finds its records, and `records` hands each to the importer that claims it.
To add a format, write an `Importer` in `tracers` or `transcripts`, and list it in `registry`.
"""

from loopwatch_processor.importers.files.sources import Problem
from loopwatch_processor.importers.reader import read_inputs

__all__ = ["Problem", "read_inputs"]

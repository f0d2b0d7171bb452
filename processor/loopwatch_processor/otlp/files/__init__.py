"""The input side of `loopwatch analyze`: files, folders and standard input, as OTLP batches."""

from loopwatch_processor.otlp.files.reader import read_inputs
from loopwatch_processor.otlp.files.sources import Problem

__all__ = ["Problem", "read_inputs"]

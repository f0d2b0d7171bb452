"""The input side of `loopwatch analyze`: files, folders and standard input, as OTLP batches."""

from loopwatch_processor.files.problem import Problem
from loopwatch_processor.files.reader import read_inputs

__all__ = ["Problem", "read_inputs"]

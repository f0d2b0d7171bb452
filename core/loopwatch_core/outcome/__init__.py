"""Reading a result: what it says about how the call went, at a cost that does not grow with its size."""

from loopwatch_core.outcome.reader import read_text, read_value, result_profile
from loopwatch_core.outcome.summary import ContentVerdict, ResultSummary

__all__ = ["ContentVerdict", "ResultSummary", "read_text", "read_value", "result_profile"]

"""The short cut has to read a value exactly as the long way does."""

import pytest

from loopwatch._runtime.runs.fast_path import read_arguments, read_result
from loopwatch_core.model.arguments import arguments_of_value
from loopwatch_core.outcome import read_value

CYCLE = {}
CYCLE["itself"] = CYCLE


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"city": "Oslo", "celsius": 3.5, "wind": {"speed": 12, "calm": False}, "note": None},
        {"status": "error", "error": {"code": "INDEX_FULL", "message": "no room"}},
        {"result": None},
        {"result": '{"status": "error"}'},
        {"type": "text", "text": "Error: timed out"},
        {"isError": True, "content": "no"},
        {"big": 2**80, "nan": float("nan"), 1: "\ud800"},
        CYCLE,
    ],
)
def test_both_ways_agree(value):
    assert read_result(value) == read_value(value)
    assert read_arguments(value) == arguments_of_value(value)

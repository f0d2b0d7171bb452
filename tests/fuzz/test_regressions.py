"""The smallest input for each kind of fault that fuzzing has found."""

import json
import math

import pytest

from loopwatch_core.outcome import read_text, read_value
from loopwatch_core.text import literals
from loopwatch_processor.otlp import json as otlp_json
from tests.fuzz import otlp
from tests.fuzz.emitters import RUNS
from tests.support import spans


@pytest.mark.parametrize("value", ["\0\n", "\U000e0001", "\\x41", "\\\n", -math.inf])
def test_what_repr_escapes_is_read_back(value):
    assert literals.parse(repr({"a": value}))["a"] == ("-inf" if value == -math.inf else value)


def test_json_with_a_trailing_comma_is_read_as_json():
    assert literals.parse(r'{"a" : "\/\b\f",}') == {"a": "/\b\f"}


@pytest.mark.parametrize("text", ["{'a': -", "{'a': 1e+", "{'a': {'b': 1, 'error': 'no'}"])
def test_a_cut_text_gives_only_its_own_top_level(text):
    assert list(literals.parse(text)) == ["a"]


def test_an_empty_text_is_not_data():
    assert literals.parse("") is literals.NOT_DATA


def test_numbers_of_any_size():
    assert read_text(json.dumps([{"score": 10**400}, {"score": 0.5}])).top_score == 0.5
    assert read_value([{"score": math.nan}, {"score": 0.5}]).top_score == 0.5
    assert read_text(json.dumps({"exit_code": 10**400})).content_verdict.code is None


@pytest.mark.parametrize("base", [dict, list, tuple, str, bytes, int, float])
def test_a_subclass_is_read_without_its_own_methods(base):
    calls = []
    methods = dict.fromkeys(("__iter__", "__len__", "__str__", "decode"), lambda *_: calls.append(1))
    assert read_value(type("Lazy", (base,), methods)()) == read_value(base())
    assert not calls


def test_a_request_loses_only_the_span_with_a_value_of_any_depth():
    line = spans.json_line(otlp.spans_of([{"key": "deep", "quoted": '\\"[{'}, {}]))
    deep = '{"arrayValue":{"values":[' * 100_000 + "]}}" * 100_000
    decoded = otlp_json.decode(line.replace('{"stringValue": "deep"}', deep).encode())
    assert (decoded.rejected, otlp.validate(decoded.batch).kept) == (1, 1)


@pytest.mark.parametrize("run", RUNS)
def test_the_seeds_are_read_as_steps(run):
    """Or mutating them would reach nothing."""
    assert len(otlp.judged([spans.batch(otlp.spans_of(run))])["steps"]) >= len(run) - 1

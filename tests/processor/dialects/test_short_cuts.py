"""The quick readers give what the general ones give."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from loopwatch_core.outcome import read_text
from loopwatch_core.outcome.glance import shape_if_plainly_good
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.conventional import ConventionalPrompts
from loopwatch_processor.pipeline.dialects.messages import read_prompt
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache

KEYS = st.sampled_from("status results data error success content type text id count flights code message".split())
SCALARS = st.sampled_from(["ok", "success", "failed", "text", "", "Error: no", 0, 503, 1.5, True, False, None])
RECORDS = st.dictionaries(KEYS, SCALARS, max_size=2)
FIELDS = SCALARS | RECORDS | st.lists(RECORDS | SCALARS | st.lists(SCALARS, max_size=1), max_size=2)


@given(st.dictionaries(KEYS, FIELDS, max_size=3))
@settings(max_examples=500, deadline=None)
def test_a_glance_passes_only_what_a_full_reading_finds_good(result):
    text = json.dumps(result)
    summary = read_text(text, with_score=True)
    assert shape_if_plainly_good(text) in ("", summary.content_verdict.state == "ok" and summary.shape)


def test_a_long_list_of_hits_reads_the_same_at_a_glance():
    text = json.dumps({"status": "ok", "results": [{"id": n, "title": "a refund policy"} for n in range(90)]})
    assert shape_if_plainly_good(text) == "object:results,status"
    assert read_text(text, with_score=False) == read_text(text, with_score=True)


def message(role, number):
    result = {"type": "tool_call_response", "id": f"call_{number}", "response": f"result {number}"}
    return {"role": role, "parts": [result if role == "tool" else {"type": "text", "content": f"words {number}"}]}


ROLES = st.sampled_from(["system", "user", "assistant", "tool"])
TURNS = st.sampled_from([["assistant", "tool"], ["assistant", *["tool"] * 7]]) | st.lists(ROLES, min_size=1, max_size=3)


@given(st.lists(TURNS, max_size=10))
@settings(max_examples=200, deadline=None)
def test_a_prompt_that_continues_the_last_reads_as_it_does_alone(turns):
    result_cache, history = ResultCache(with_scores=False), []
    prompts = ConventionalPrompts(result_cache)
    for roles in turns:
        history += [message(role, number) for number, role in enumerate(roles, len(history))]
        assert prompts.read(b"trace", json.dumps(history).encode()) == read_prompt(history, result_cache.of_data, False)


@given(st.integers(0, 2**22))
def test_a_count_is_read_from_its_encoding(number):
    assert values.count(AnyValue(int_value=number).SerializeToString()) == number

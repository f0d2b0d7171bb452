"""The quick readers give what the general ones give."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from loopwatch_core.formats.messages import read_prompt
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.conventional import ConventionalPrompts
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache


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

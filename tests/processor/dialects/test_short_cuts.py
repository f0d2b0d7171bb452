"""The quick readers give what the general ones give."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from loopwatch_core.formats.messages import read_prompt
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.conventional import ConventionalPrompts
from loopwatch_processor.pipeline.dialects.flattened import FlatHistory, numbered
from loopwatch_processor.pipeline.dialects.histories import LastPrompts, ListedHistory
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
    prompts = ConventionalPrompts(result_cache, LastPrompts(result_cache))
    for roles in turns:
        history += [message(role, number) for number, role in enumerate(roles, len(history))]
        assert prompts.read(b"trace", json.dumps(history).encode()) == read_prompt(history, result_cache.of_data, False)


def chat_message(role, number):
    text = f"Observation: {number}" if number % 5 == 0 else f"words {number}"
    return {"role": role, "content": text, **({"tool_call_id": f"call_{number}"} if role == "tool" else {})}


def flattened(history):
    """Last message first, as some emitters write them."""
    fields = {f"m.{at}.{key}": text for at, each in reversed(list(enumerate(history))) for key, text in each.items()}
    keys = numbered({key: place for place, key in enumerate(fields, -len(fields))}, ("m.",))
    return FlatHistory([AnyValue(string_value=text).SerializeToString() for text in fields.values()], keys)


def trim(message):
    return message | {"content": "[trimmed]"}


def rename(message):
    return {key.replace("tool_call_id", "name"): text for key, text in message.items()}


@pytest.mark.parametrize("spelled", [flattened, ListedHistory])
@given(st.lists(st.tuples(TURNS, st.sampled_from([dict, dict, trim, rename]), st.integers(0, 99)), max_size=10))
@settings(max_examples=100, deadline=None)
def test_a_resent_history_reads_as_it_does_alone_whatever_changed_in_it(spelled, turns):
    result_cache, history = ResultCache(with_scores=False), []
    histories = LastPrompts(result_cache)
    for roles, change, at in turns:
        history += [chat_message(role, number) for number, role in enumerate(roles, len(history))]
        history[at % len(history)] = change(history[at % len(history)])
        assert histories.read(b"trace", spelled(history)) == read_prompt(history, result_cache.of_data, False)


@pytest.mark.parametrize("spelled", [flattened, ListedHistory])
def test_only_the_new_part_of_a_resent_history_is_read(spelled):
    result_cache, history, read = ResultCache(with_scores=False), [chat_message("user", 1)], []
    of_data = result_cache.of_data
    result_cache.of_data = lambda content: read.append(content) or of_data(content)
    histories = LastPrompts(result_cache)
    for turn in range(30):
        history += chat_message("assistant", turn), chat_message("tool", turn)
        histories.read(b"trace", spelled(history))
    assert read == [each["content"] for each in history if each["role"] == "tool"]


@given(st.integers(0, 2**22))
def test_a_count_is_read_from_its_encoding(number):
    assert values.count(AnyValue(int_value=number).SerializeToString()) == number

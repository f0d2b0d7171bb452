"""Each emitter's way of saying that `find` failed, that the model saw it, and that the model then made something up."""

import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces
from tests.support.spans import ERROR, GOOD, INVENTION, Trace, batch, judge, judge_batches, key_values, run

ARGUMENTS = {"order": "A17"}
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": json.dumps(ARGUMENTS)}}

# The model's request, the result in the next prompt, and the answer.
MESSAGES = {
    "openai": (
        {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": ERROR},
        {"choices": [{"message": {"role": "assistant", "content": INVENTION}}]},
    ),
    "responses": (
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": ERROR},
        {"output": [{"role": "assistant", "content": [{"type": "output_text", "text": INVENTION}]}]},
    ),
    "anthropic": (
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": ARGUMENTS}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": ERROR}]}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": INVENTION}]},
    ),
    "gemini, with no ids": (
        {"role": "model", "parts": [{"function_call": {"name": "find", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"function_response": {"name": "find", "response": {"result": ERROR}}}]},
        {"content": {"role": "model", "parts": [{"text": INVENTION}]}},
    ),
    "bedrock": (
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": ERROR}]}}]},
        {"role": "assistant", "content": [{"text": INVENTION}]},
    ),
    "langchain": (
        {
            "lc": 1,
            "kwargs": {
                "type": "ai",
                "content": "",
                "tool_calls": [{"name": "find", "args": {}, "id": "c1", "type": "tool_call"}],
            },
        },
        {"lc": 1, "kwargs": {"type": "tool", "content": ERROR, "tool_call_id": "c1"}},
        {"generations": [[{"message": {"lc": 1, "kwargs": {"type": "ai", "content": INVENTION}}}]]},
    ),
    "text observations": (
        {"role": "assistant", "tool_calls": [OPENAI_CALL]},
        {"role": "user", "content": f"Observation:\n{ERROR}"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "final_answer", "arguments": INVENTION}}]},
    ),
}

# The attributes of an agent's, a model's and a tool's span.
EMITTERS = {
    "openinference": (
        {"openinference.span.kind": "AGENT", "agent.name": "support"},
        lambda sent, got: {"openinference.span.kind": "LLM", "input.value": sent, "output.value": got},
        {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": "A17", "output.value": ERROR},
    ),
    "openllmetry": (
        {"traceloop.span.kind": "agent", "gen_ai.agent.name": "support"},
        lambda sent, got: {"llm.request.type": "chat", "traceloop.entity.input": sent, "traceloop.entity.output": got},
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.name": "find",
            "traceloop.entity.output": json.dumps({"output": ERROR, "kwargs": {}}),
        },
    ),
    "langfuse": (
        {"langfuse.observation.type": "agent", "langfuse.observation.metadata.lc_agent_name": '"support"'},
        lambda sent, got: {
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": sent,
            "langfuse.observation.output": got,
        },
        {"langfuse.observation.type": "tool", "langfuse.observation.output": ERROR},
    ),
    "a tool span with no result": (
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"},
        lambda sent, got: {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": sent,
            "gen_ai.output.messages": got,
        },
        {"mcp.method.name": "tools/call"},
    ),
    "no tool span": (
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"},
        lambda sent, got: {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": sent,
            "gen_ai.output.messages": got,
        },
        None,
    ),
}


def assert_found(report):
    assert [(c["agent"], c["name"], c["outcome"], c["reason"]) for c in report.calls] == [
        ("support", "find", "failed", "timeout")
    ]
    assert (report.fates, report.codes, report.tally.runs) == (
        [("delivered", "ignored")],
        ["FDB-003", "FDB-009"],
        {"completed": 1},
    )


@pytest.mark.parametrize("emitter", EMITTERS)
@pytest.mark.parametrize("messages", MESSAGES)
def test_any_messages_under_any_emitter(emitter, messages):
    (agent, chat, tool), (request, result, answer) = EMITTERS[emitter], MESSAGES[messages]
    trace, question = Trace(), {"role": "user", "content": "Where is it?"}
    root = trace.begin("support", agent)
    trace.span("llm", chat(json.dumps({"messages": [question]}), json.dumps(request)), root)
    if tool:
        trace.span("tools/call find" if "mcp.method.name" in tool else "find", tool, root)
    trace.span("llm", chat(json.dumps([question, request, result]), json.dumps(answer)), root)
    trace.end(root)
    assert_found(judge(trace.spans))


@pytest.mark.parametrize(
    ("sent", "got", "call"),
    [
        ("llm.input_messages.{}.message.", "llm.output_messages.0.message.", "tool_calls.0.tool_call."),
        ("gen_ai.prompt.{}.", "gen_ai.completion.0.", "tool_calls.0."),
    ],
)
def test_messages_spelled_out_as_numbered_keys(sent, got, call):
    trace, model = Trace(), {"gen_ai.operation.name": "chat"}
    root = trace.agent().root
    filler = {sent.format(index) + "content": "Hello" for index in range(11)}  # so that 11 sorts after 2
    trace.span("llm", model | filler | {got + call + "id": "c1", got + call + "function.name": "find"}, root)
    shown = {
        sent.format(11) + key: text for key, text in {"role": "tool", "tool_call_id": "c1", "content": ERROR}.items()
    }
    trace.span("llm", model | shown | filler | {got + "content": INVENTION}, root)
    trace.end(root)
    assert_found(judge(trace.spans))


def test_a_graphs_nodes_are_agents_and_its_tool_node_is_not():
    trace, (request, result, answer) = Trace(), MESSAGES["openai"]
    _, chat, tool = EMITTERS["openinference"]
    graph = trace.begin("LangGraph", {"openinference.span.kind": "CHAIN"})
    inside = [chat("[]", json.dumps(request)), tool, chat(json.dumps([request, result]), json.dumps(answer))]
    for name, fields in zip(("support", "tools", "support"), inside, strict=True):
        node = trace.begin(
            name, {"openinference.span.kind": "CHAIN", "metadata": json.dumps({"langgraph_node": name})}, graph
        )
        trace.span("inner", fields, node)
        trace.end(node)
    trace.end(graph)
    report = judge(trace.spans)
    assert_found(report)
    assert [step["name"] for step in report.steps if step["kind"] == "agent"] == ["support", "support", "LangGraph"]


def test_a_clients_and_a_servers_span_are_one_step():
    trace = Trace()
    client = trace.begin("docs_find", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "it broke"})
    trace.span("tools/call find", {"mcp.method.name": "tools/call", "error.type": "tool_error"}, client)
    trace.end(client)
    assert [(c["span_id"], c["outcome"], c["silent"]) for c in judge(trace.spans).calls] == [
        (client.span_id.hex(), "failed", False)
    ]


def test_two_instrumentors_side_by_side_describe_one_step():
    spans = run(ERROR)
    copies = [type(span).FromString(span.SerializeToString()) for span in spans[:-1]]
    for number, span in enumerate(copies, 1):
        span.span_id = b"twin" + number.to_bytes(4, "big")
    report = judge_batches([batch(spans), batch(copies, scope="another")])
    assert (len(report.steps), report.fates) == (4, [("delivered", "ignored")])


def test_a_call_id_inside_the_arguments_hides_no_loop():
    agent = Trace().agent()
    for number in range(3):
        wrapped = {"input_str": "x", "inputs": ARGUMENTS, "kwargs": {"tool_call_id": f"c{number}"}}
        agent.execute(f"c{number}", "find", wrapped, ERROR)
    assert "FDB-010" in judge(agent.end()).codes


def test_a_verdict_on_the_span_is_trusted():
    stated = {"loopwatch.outcome": "failed", "loopwatch.reason": "auth", "loopwatch.silent": True}
    (call,) = judge(run({"result": GOOD, "fields": stated})).calls
    assert (call["outcome"], call["reason"], call["silent"]) == ("failed", "auth", True)


def test_probes():
    trace = Trace()
    for fields in (
        {"node": "retriever", "status": "failed", "reason": "timeout", "feedback_to": "router", "session_id": "s1"},
        {"node": "router", "status": "ok"},
        {"node": "retriever", "status": "success"},
        {"node": "memory_write", "status": "failed", "reason": "INDEX_FULL"},
        {"node": "writer", "status": "perhaps"},
    ):
        trace.span("probe", fields)
    report = judge(trace.spans)
    assert [(call["kind"], call["outcome"], call["error_code"]) for call in report.calls] == [
        ("retrieval", "failed", None),
        ("tool", "ok", None),
        ("retrieval", "ok", None),
        ("memory_write", "failed", "INDEX_FULL"),
        ("tool", "unverified", None),
    ]
    assert report.fates == [("delivered", "recovered"), ("unknown", "unknown")]
    assert (report.signals[0]["feedback_to"], report.calls[0]["conversation"]) == ("router", "s1")


@pytest.mark.parametrize(
    ("nodes", "delivery"), [(["router", "retriever", "writer"], "misrouted"), (["retriever", "writer"], "unknown")]
)
def test_a_probe_is_misrouted_only_past_a_node_that_is_probed(nodes, delivery):
    trace = Trace()
    for node in nodes:
        trace.span(
            "probe", {"node": node, "status": "timed_out" if node == "retriever" else "ok", "feedback_to": "router"}
        )
    assert [signal["delivery"] for signal in judge(trace.spans).signals] == [delivery]


def test_a_step_with_a_score_is_an_evaluation():
    trace = Trace()
    trace.span(
        "feedback",
        {"loopwatch.kind": "user_feedback", "gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.value": 1},
    )
    assert [(each["name"], each["score"]) for each in judge(trace.spans).json["evaluations"]] == [("thumbs", 1)]


def test_the_conversation_and_the_version_come_down_from_the_agent():
    spans = run(GOOD)
    spans[-1].attributes.extend(key_values({"session.id": "c-9", "gen_ai.agent.version": "7"}))
    steps = [step for _, step in judge_batches([batch(spans, **{"service.version": "1"})]).tally.steps]
    assert {(step.conversation, step.origin.version) for step in steps} == {("c-9", "7")}


def test_a_structured_result_is_read():
    spans = run(GOOD)
    result = next(field for field in spans[1].attributes if field.key == "gen_ai.tool.call.result")
    result.value.kvlist_value.values.add(key="success", value=AnyValue(bool_value=False))
    assert judge(spans).outcomes == [("failed", "error_result")]


@pytest.mark.parametrize("odd", [KeyValue(key="no value"), KeyValue(value=AnyValue(string_value="no key"))], ids=str)
def test_an_attribute_without_its_key_or_value_shifts_no_other(odd):
    spans = run(ERROR)
    fields = [odd, *(KeyValue.FromString(field.SerializeToString()) for field in spans[1].attributes)]
    del spans[1].attributes[:]
    spans[1].attributes.extend(fields)
    report = judge(spans)
    assert (len(report.steps), report.fates) == (4, [("delivered", "ignored")])


def test_invalid_utf8_and_a_damaged_span_cost_no_other_span():
    request = OpaqueTraces.FromString(batch(run(ERROR)).payload.replace(b"carrier", b"carr\xffer"))
    request.resource_spans[0].scope_spans[0].spans.insert(1, b"\x4a\x05\xff")
    report = judge_batches([Batch(BatchKind.TRACES, request.SerializeToString())])
    assert (len(report.steps), report.fates) == (4, [("delivered", "ignored")])


def test_half_a_character_in_a_prompt_does_not_hide_it():
    cut_in_two = "Error: \U0001f4e6 lost \ud83d"
    assert judge(run({"result": ERROR, "shown": cut_in_two})).fates == [("delivered", "ignored")]


def test_parents_that_form_a_cycle_and_a_very_deep_trace():
    trace = Trace()
    nested = [trace.begin("db", {})]
    for _ in range(5000):
        nested.append(trace.begin("db", {}, nested[-1]))
    nested[0].parent_span_id = nested[-1].span_id
    trace.agent(parent=nested[-1]).call(ERROR).say(INVENTION).end()
    assert judge(trace.spans + nested).outcomes == [("failed", "timeout")]


def test_evaluation_events_count_once():
    request = ExportLogsServiceRequest()
    fields = {
        "event.name": "gen_ai.evaluation.result",
        "gen_ai.evaluation.name": "helpful",
        "gen_ai.evaluation.score.value": 0.5,
    }
    records = request.resource_logs.add().scope_logs.add().log_records
    records.add(time_unix_nano=1, attributes=key_values(fields))
    records.add(time_unix_nano=1, attributes=key_values({"event.name": "other"}))
    report = judge_batches([Batch(BatchKind.LOGS, request.SerializeToString())] * 2)
    assert [(each["name"], each["score"]) for each in report.json["evaluations"]] == [("helpful", 0.5)]

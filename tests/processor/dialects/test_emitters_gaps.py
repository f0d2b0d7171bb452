"""What an emitter leaves out, garbles or repeats is never the agent's fault."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.support.spans import ERROR, GOOD, INVENTION, SECOND, Trace, batch, judge, judge_batches, key_values, run

QUESTION = {"role": "user", "content": "Where is my parcel?"}
ANSWER = {"role": "assistant", "content": INVENTION}


def asking(call_id, arguments='{"order": "A17"}'):
    call = {"id": call_id, "type": "function", "function": {"name": "find_parcel", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def telling(call_id, result):
    return {"role": "tool", "tool_call_id": call_id, "content": result}


def flat(side, messages):
    fields = {}
    for number, message in enumerate(messages):
        prefix = f"llm.{side}_messages.{number}.message."
        fields |= {prefix + key: value for key, value in message.items() if key != "tool_calls"}
        for call in message.get("tool_calls", ()):
            fields[prefix + "tool_calls.0.tool_call.id"] = call["id"]
            fields |= {f"{prefix}tool_calls.0.tool_call.function.{key}": v for key, v in call["function"].items()}
    return fields


def openinference(trace, parent, sent, received):
    fields = {"openinference.span.kind": "LLM"} | flat("output", [received]) | flat("input", sent)
    return trace.span("ChatOpenAI", fields, parent)


def langfuse(trace, parent, sent, received):
    fields = {"type": "generation", "input": json.dumps(sent), "output": json.dumps(received)}
    return trace.span("ChatOpenAI", {f"langfuse.observation.{key}": value for key, value in fields.items()}, parent)


def one_turn(chat, result, shown, earlier=()):
    agent = Trace().agent()
    chat(agent.trace, agent.root, [*earlier, QUESTION], asking("c1"))
    agent.execute("c1", "find_parcel", {"order": "A17"}, result)
    chat(agent.trace, agent.root, [*earlier, QUESTION, asking("c1"), shown], ANSWER)
    return agent.end()


@pytest.mark.parametrize(
    "placeholder",
    [
        "[tool-result: find_parcel]",
        "__REDACTED__",
        "[Scrubbed due to 'auth']",
        "<truncated due to size exceeding limit>",
    ],
)
def test_an_emitters_placeholder_in_a_prompt_proves_nothing(placeholder):
    for failure in (ERROR, "null"):
        assert judge(run({"result": failure, "shown": placeholder})).fates == [("unknown", "unknown")]
    assert judge(run({"result": GOOD, "shown": placeholder})).findings == []
    assert judge(run(placeholder, tool_spans=False)).outcomes == [("unverified", None)]


def test_a_guardrails_placeholder_is_still_a_loss():
    assert judge(run({"result": GOOD, "shown": "[REDACTED]"})).codes == ["FDB-007"]


@pytest.mark.parametrize(("result", "codes"), [("30", []), (ERROR, ["FDB-003", "FDB-009"])])
def test_a_tools_name_as_the_role_is_its_result(result, codes):
    assert judge(one_turn(langfuse, result, {"role": "find_parcel", "content": result})).codes == codes


def test_a_members_name_as_the_role_is_no_result():
    trace = Trace()
    langfuse(trace, None, [QUESTION, ANSWER, {"role": "critic", "content": ERROR}], ANSWER)
    assert judge(trace.spans).calls == []


@pytest.mark.parametrize("drops_newest", [True, False])
def test_no_limit_on_the_number_of_attributes_makes_a_finding(drops_newest):
    for limit in range(2, 26):
        spans = one_turn(openinference, GOOD, telling("c1", GOOD), earlier=[QUESTION, ANSWER] * 3)
        for span in spans:
            if span.name == "ChatOpenAI" and len(span.attributes) > limit:
                kind, *rest = span.attributes
                kept = [kind, *rest[: limit - 1]] if drops_newest else [*rest[1 - limit :], kind]
                span.dropped_attributes_count = len(span.attributes) - limit
                del span.attributes[:]
                span.attributes.extend(kept)
        report = judge(spans)
        assert (report.outcomes, report.findings) == ([("ok", None)], []), limit


def test_the_last_turn_is_read_where_only_older_attributes_were_dropped():
    spans = one_turn(openinference, ERROR, telling("c1", ERROR), earlier=[QUESTION, ANSWER])
    kept = sorted(spans[2].attributes, key=lambda pair: pair.key)[3:]
    del spans[2].attributes[:]
    spans[2].attributes.extend(kept)
    spans[2].dropped_attributes_count = 3
    assert judge(spans).fates == [("delivered", "ignored")]


@pytest.mark.parametrize("tool_spans", [True, False])
def test_arguments_that_a_limit_on_lengths_cut_are_neither_malformed_nor_a_loop(tool_spans):
    agent, sent = Trace().agent(tool_spans=tool_spans), [QUESTION]
    for number in range(4):
        arguments = {"note": "x" * 2000, "order": number}
        request = asking(f"c{number}", json.dumps(arguments))
        openinference(agent.trace, agent.root, sent, request)
        agent.execute(f"c{number}", "find_parcel", arguments, GOOD)
        sent = [*sent, request, telling(f"c{number}", GOOD)]
    openinference(agent.trace, agent.root, sent, ANSWER)
    for pair in (pair for span in agent.end() for pair in span.attributes):
        pair.value.string_value = pair.value.string_value[:1024]
    assert judge(agent.trace.spans).findings == []


def test_arguments_that_the_model_broke_are_still_malformed():
    trace = Trace()
    openinference(trace, None, [QUESTION], asking("c1", '{"order": "A17", "note": "left at the'))
    assert [step["reason"] for step in judge(trace.spans).steps] == ["malformed_call"]


def test_langchains_messages_from_javascript_have_their_roles():
    def serialised(kind, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", kind], "kwargs": fields}

    shown = serialised("ToolMessage", content="30", tool_call_id="c1")
    assert judge(one_turn(langfuse, "30", shown)).findings == []


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_history_without_the_requests_repeats_no_call(has_ids):
    agent, sent = Trace().agent(), [QUESTION]
    for number in range(3):
        openinference(agent.trace, agent.root, sent, asking(f"c{number}"))
        sent = [*sent, telling(f"c{number}" if has_ids else "", ERROR)]
    openinference(agent.trace, agent.root, sent, ANSWER)
    report = judge(agent.end())
    assert [call["name"] for call in report.calls] == ["find_parcel"] * 3
    assert "FDB-010" in report.codes


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        ("May I?\n\nGraphInterrupt: May I?\n    at interrupt (file:///app/index.js:1:1)", "paused"),
        (json.dumps([{"id": "a1", "value": "May I? " * 300}], indent=2), "paused"),
        ("no route\n\nTypeError: no route\n    at GraphInterrupt (file:///app/index.js:1:1)", "failed"),
    ],
)
def test_a_javascript_interrupt_is_a_pause(status, outcome):
    agent = Trace().agent()
    tool = agent.trace.span("refund", {"openinference.span.kind": "TOOL", "tool.name": "refund"}, agent.root)
    tool.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=status))
    assert [call["outcome"] for call in judge(agent.end()).calls] == [outcome]


def fails_then_works(**options):
    return run(ERROR, GOOD, {"name": "track"}, answer="It leaves at noon.", **options)


@pytest.mark.parametrize("seconds", [-90, -5, -2.5, -0.5, 0.5, 2.5, 5, 90])
@pytest.mark.parametrize("call_ids", [True, False])
def test_the_clock_of_a_tools_machine_changes_no_verdict(seconds, call_ids):
    spans = fails_then_works(call_ids=call_ids)
    for span in spans:
        if span.name.startswith("execute_tool"):
            span.start_time_unix_nano += int(seconds * SECOND)
            span.end_time_unix_nano += int(seconds * SECOND)
    report = judge(spans)
    assert (report.fates, report.codes, len(report.calls)) == ([("delivered", "recovered")], ["FDB-003"], 3)
    assert {step.end - step.start for _, step in report.tally.steps if step.kind == "tool"} == {SECOND}


def test_starts_that_are_rounded_to_a_millisecond_change_no_verdict():
    spans = fails_then_works()
    for number, span in enumerate(spans):
        span.start_time_unix_nano, span.end_time_unix_nano = SECOND, SECOND + 90_000 - 1000 * number
    report = judge(spans)
    assert (report.fates, report.codes) == ([("delivered", "recovered")], ["FDB-003"])


def test_a_clients_spans_beside_the_frameworks_are_the_same_calls():
    trace = Trace()
    request = trace.begin("POST /chat", {})
    root = trace.begin("support", {"openinference.span.kind": "AGENT"}, request)
    clients = []
    for sent, received in ([QUESTION], asking("c1")), ([QUESTION, asking("c1"), telling("c1", ERROR)], ANSWER):
        outer, inner = (openinference(trace, parent, sent, received) for parent in (root, request))
        outer.end_time_unix_nano = inner.end_time_unix_nano + 1
        clients.append(trace.spans.pop())
    trace.end(root)
    trace.end(request)
    report = judge_batches([batch(clients, scope="client"), batch(trace.spans, scope="framework")])
    assert [(step["kind"], step["agent"]) for step in report.steps if step["kind"] != "agent"] == [
        ("model", "support"),
        ("tool", "support"),
        ("model", "support"),
    ]


def test_an_error_that_was_copied_to_a_finished_model_call_is_not_its_own():
    trace = Trace()
    fields = {"ai.operationId": "ai.generateText.doGenerate", "ai.response.text": "Done."}
    for finish in ("stop", "error"):
        span = trace.span("ai.generateText.doGenerate", fields | {"ai.response.finishReason": finish})
        span.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message="upstream 503"))
    assert [step["outcome"] for step in judge(trace.spans).steps] == ["ok", "failed"]


@pytest.mark.parametrize(
    ("scope", "outer", "inner"),
    [
        (
            "ai",
            ("GET", {}),
            ("ai.streamText", {"ai.operationId": "ai.streamText", "ai.telemetry.functionId": "support"}),
        ),
        ("mlflow", ("AgentRunner.run", {"mlflow.spanType": '"AGENT"'}), ("support", {"mlflow.spanType": '"AGENT"'})),
        (
            "openlit.instrumentation.langgraph",
            ("invoke_workflow support", {}),
            ("invoke_agent model", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "model"}),
        ),
    ],
)
def test_an_agent_has_its_real_name(scope, outer, inner):
    trace = Trace()
    root = trace.begin(*outer)
    agent = trace.begin(*inner, root)
    openinference(trace, agent, [QUESTION], ANSWER)
    trace.end(agent)
    trace.end(root)
    steps = judge_batches([batch(trace.spans, scope=scope)]).steps
    assert [(step["kind"], step["agent"]) for step in steps] == [("model", "support"), ("agent", "support")]


def test_mlflows_memory_model_and_tokens_are_read():
    agent = Trace().agent()
    usage = json.dumps({"input_tokens": 20, "output_tokens": 5, "total_tokens": 25})
    fields = {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.llm.model": '"small"', "mlflow.chat.tokenUsage": usage}
    agent.trace.span("Completions", fields, agent.root)
    for name in ("Memory.search", "Memory.save"):
        agent.trace.span(name, {"mlflow.spanType": '"MEMORY"'}, agent.root, raises="OSError: the disk is full")
    model, read, write, _ = (step for _, step in judge(agent.end()).tally.steps)
    assert (model.name, model.tokens) == ("small", 25)
    assert (read.kind, write.kind, write.verdict.outcome) == ("memory_read", "memory_write", "failed")


@pytest.mark.parametrize(("resource", "version"), [({}, "r7"), ({"service.version": "1.2"}, "1.2")])
def test_langfuses_release_and_tokens_are_read(resource, version):
    trace = Trace()
    span = langfuse(trace, None, [QUESTION], ANSWER)
    usage = json.dumps({"input": 20, "input_cached_tokens": 10, "output": 5})
    span.attributes.extend(key_values({"langfuse.release": "r7", "langfuse.observation.usage_details": usage}))
    ((_, step),) = judge_batches([batch(trace.spans, **resource)]).tally.steps
    assert (step.origin.version, step.tokens) == (version, 35)

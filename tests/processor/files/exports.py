"""One run in each format: a look-up fails without a word, and the agent answers as if it had worked."""

import base64
import csv
import io
import json

TRACE = "5b8efff798038103d269b633813fc60c"
FAILURE = json.dumps({"ok": False, "error": "the depot timed out"})
ARGUMENTS = json.dumps({"parcel": "P7"})
QUESTION, ANSWER = "Where is parcel P7?", "It arrives tomorrow."

USER, SAID = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
ASKED = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "track", "arguments": ARGUMENTS}}]}
CHAT = [USER, ASKED, {"role": "tool", "tool_call_id": "c1", "content": FAILURE}, SAID]
ANTHROPIC = [
    USER,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "track", "input": {"parcel": "P7"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": FAILURE}]},
    SAID,
]
RESPONSES = [
    USER,
    {"type": "function_call", "call_id": "c1", "name": "track", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c1", "output": FAILURE},
    SAID,
]
STEPS = [
    ("agent", "courier", QUESTION, ANSWER),
    ("llm", "chat", json.dumps({"messages": CHAT[:1]}), json.dumps(ASKED)),
    ("tool", "track", ARGUMENTS, FAILURE),
    ("llm", "chat", json.dumps({"messages": CHAT[:3]}), json.dumps(SAID)),
]


def at(second):
    return f"2026-03-01T09:00:{second:02}Z"


def ns(second):
    return (1772355600 + second) * 10**9


def each_step(write, trace=TRACE):
    return [
        write(
            trace,
            f"{place + 10:016x}",
            f"{10:016x}" if place else None,
            2 * place,
            2 * place + 1 if place else 9,
            *step,
        )
        for place, step in enumerate(STEPS)
    ]


def open_inference(kind, given, returned):
    return {"openinference.span.kind": kind.upper(), "input.value": given, "output.value": returned}


def langfuse(trace, span, parent, start, end, kind, name, given, returned):
    ids = {"id": span, "traceId": trace, "parentObservationId": parent}
    about = {"type": "GENERATION" if kind == "llm" else kind.upper(), "name": name, "input": given, "output": returned}
    return ids | about | {"startTime": at(start), "endTime": at(end)}


def langsmith(trace, span, parent, start, end, kind, name, given, returned):
    ids = {"id": f"run-{span}", "trace_id": trace, "parent_run_id": parent and f"run-{parent}"}
    about = {"run_type": "chain" if kind == "agent" else kind, "inputs": given, "outputs": {"output": returned}}
    return ids | about | {"name": name, "start_time": at(start), "end_time": at(end)}


def phoenix(trace, span, parent, start, end, kind, name, given, returned):
    about = {"name": name, "span_kind": kind.upper(), "parent_id": parent, "start_time": at(start), "end_time": at(end)}
    nested = {"input": {"value": given}, "output": {"value": returned}}
    return about | {"context": {"trace_id": trace, "span_id": span}, "status_code": "OK", "attributes": nested}


def phoenix_row(trace, span, parent, start, end, kind, name, given, returned):
    about = {"name": name, "span_kind": kind.upper(), "parent_id": parent, "start_time": at(start), "end_time": at(end)}
    content = {"attributes.input.value": given, "attributes.output.value": returned}
    return about | content | {"context.trace_id": trace, "context.span_id": span}


def mlflow(trace, span, parent, start, end, kind, name, given, returned):
    ids = {"trace_id": trace, "span_id": span, "parent_span_id": parent}
    about = {"mlflow.spanType": kind.upper(), "mlflow.spanInputs": given, "mlflow.spanOutputs": returned}
    return {key: value and base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()} | {
        "name": name,
        "start_time_unix_nano": ns(start),
        "end_time_unix_nano": ns(end),
        "attributes": {key: json.dumps(value) for key, value in about.items()},
    }


def zipkin(trace, span, parent, start, end, kind, name, given, returned):
    times = {"timestamp": ns(start) // 1000, "duration": (end - start) * 10**6}
    return times | {
        "traceId": trace,
        "id": span,
        "parentId": parent,
        "name": name,
        "tags": open_inference(kind, given, returned),
    }


def go(trace, span, parent, start, end, kind, name, given, returned):
    pairs = open_inference(kind, given, returned).items()
    return {
        "Name": name,
        "StartTime": at(start),
        "EndTime": at(end),
        "Status": {"Code": "Unset"},
        "SpanContext": {"TraceID": trace, "SpanID": span},
        "Parent": {"SpanID": parent or "0" * 16},
        "Attributes": [{"Key": key, "Value": {"Type": "STRING", "Value": value}} for key, value in pairs],
    }


def node(trace, span, parent, start, end, kind, name, given, returned):
    return (
        f"a print\n{{\n  traceId: '{trace}',\n  parentId: {repr(parent) if parent else 'undefined'},\n"
        f"  name: '{name}',\n  id: '{span}',\n  timestamp: {ns(start) // 1000},\n  duration: {(end - start) * 10**6},\n"
        f"  attributes: {open_inference(kind, given, returned)!r},\n  links: [ [Object] ]\n}}"
    )


def datadog(trace, span, parent, start, end, kind, name, given, returned):
    ids = {"trace_id": trace, "span_id": span, "parent_id": parent or "undefined", "span_kind": kind, "name": name}
    about = {"start_ns": ns(start), "duration": ns(end) - ns(start), "input": {"value": given}}
    return {"type": "span", "attributes": ids | about | {"output": {"value": returned}}}


def agents(trace, span, parent, start, end, kind, name, given, returned):
    kind = {"llm": "generation", "tool": "function"}.get(kind, kind)
    about = {
        "started_at": at(start),
        "ended_at": at(end),
        "trace_id": f"trace_{trace}",
        "id": span,
        "parent_id": parent,
    }
    return about | {"span_data": {"type": kind, "name": name, "input": given, "output": returned}}


def claude(messages, **more):
    return [
        {"type": each["role"], "sessionId": "s", "uuid": f"u{place}", "timestamp": at(place), "message": each, **more}
        for place, each in enumerate(messages)
    ]


def codex(items):
    return [{"timestamp": at(0), "type": "response_item", "payload": item} for item in items]


def gemini():
    call = {"id": "c1", "name": "track", "args": {}}
    done = call | {"status": "success", "result": [{"functionResponse": {"response": {"output": FAILURE}}}]}
    said = [
        ("a", "user", QUESTION, []),
        ("b", "gemini", "", [call]),
        ("b", "gemini", "", [done]),
        ("c", "gemini", ANSWER, []),
    ]
    keys = "id", "type", "content", "toolCalls"
    return [{"sessionId": "s", "projectHash": "p"}, {"$set": {}}] + [
        dict(zip(keys, each, strict=True), timestamp=at(0)) for each in said
    ]


def as_csv(rows, **options):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def exchange(count):
    return {"request": {"messages": CHAT[:count]}, "response": {"choices": [{"message": CHAT[count]}]}}


# Each is a list of lines.
EXPORTS = {
    "langfuse rows": each_step(langfuse)[::-1],
    "langfuse pages": [{"data": [row], "meta": {}} for row in each_step(langfuse)],
    "langfuse trace as root": [
        {"id": TRACE, "observations": [row | {"parentObservationId": None} for row in each_step(langfuse)[1:]]}
    ],
    "langfuse csv": [as_csv(each_step(langfuse))],
    "langsmith": [{"runs": each_step(langsmith)}],
    "langsmith nested": [each_step(langsmith)[0] | {"child_runs": each_step(langsmith)[1:]}],
    "phoenix": each_step(phoenix),
    "phoenix csv": ["\ufeffSpans\n" + as_csv(each_step(phoenix_row), delimiter=";")],
    "mlflow": [{"info": {}, "data": {"spans": each_step(mlflow)}}],
    "zipkin": [[each_step(zipkin)]],
    "go": each_step(go),
    "node": each_step(node),
    "datadog": [{"data": each_step(datadog)}],
    "openai agents": [{"object": "trace", "id": f"trace_{TRACE}"}, *each_step(agents)],
    "chat": [{"messages": CHAT}],
    "bare messages": [CHAT],
    "requests that repeat the history": [exchange(1), exchange(3)],
    "responses": [{"input": RESPONSES}],
    "anthropic": [{"system": "Be brief.", "messages": ANTHROPIC}],
    "claude code": [{"type": "summary"}, *claude(ANTHROPIC)],
    "codex": codex(RESPONSES),
    "gemini cli": gemini(),
}

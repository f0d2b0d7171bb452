"""Prompts and replies that are sent as log records."""

import json
import random

import pytest
import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.serve.child import ChildProcessor
from tests.support.serving import runs_counted, send
from tests.support.spans import ERROR, GOOD, INVENTION, Trace, batch, judge_batches, key_values, message

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted"}


def any_value(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": [KeyValue(key=key, value=any_value(v)) for key, v in value.items()]})
    if isinstance(value, list):
        return AnyValue(array_value={"values": list(map(any_value, value))})
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)


def logs(records):
    request = ExportLogsServiceRequest()
    resource_logs = request.resource_logs.add(resource={"attributes": key_values({"service.name": "shop"})})
    resource_logs.scope_logs.add(log_records=records)
    return Batch(BatchKind.LOGS, request.SerializeToString())


def named(event):
    """As the installed protocol's version has it."""
    has_field = "event_name" in LogRecord.DESCRIPTOR.fields_by_name
    return {"event_name": event} if has_field else {"attributes": key_values({"event.name": event})}


def logged_run(*results, under_root=False, as_text=False, has_content=True):
    """Its spans and its log records. Without content, its tools have spans."""
    agent, history, records = Trace().agent(), [("user.message", {"content": "Where is my parcel?"})], []
    for number, result in enumerate((*results, None)):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "find_parcel", "arguments": '{"id": 7}'}}
        reply = {"tool_calls": [call]} if result else {"content": INVENTION}
        choice = "choice", {"index": 0, "finish_reason": "tool_calls" if result else "stop", "message": reply}
        span = agent.trace.span("chat scripted", CHAT, agent.root)
        for place, (name, body) in enumerate([*history, choice]):
            body = {key: value for key, value in body.items() if has_content or key != "content"}
            ids = {"trace_id": span.trace_id, "span_id": (agent.root if under_root else span).span_id}
            written = any_value(json.dumps(body) if as_text else body)
            time = span.start_time_unix_nano + place
            records.append(LogRecord(**ids, **named(f"gen_ai.{name}"), time_unix_nano=time, body=written))
        history += ("assistant.message", reply), ("tool.message", {"id": call["id"], "content": result})
        if result and not has_content:
            agent.execute(call["id"], "find_parcel", {"id": 7}, result)
    return agent.end(), records


@pytest.mark.parametrize("options", [{}, {"under_root": True}, {"as_text": True}])
def test_a_failure_is_found_in_log_records(options):
    spans, records = logged_run(GOOD, ERROR, **options)
    report = judge_batches([batch(spans), logs(records)])
    assert [(call["name"], call["outcome"]) for call in report.calls] == [("find_parcel", o) for o in ("ok", "failed")]
    assert (report.fates, report.codes) == ([("delivered", "ignored")], ["FDB-003", "FDB-009"])
    assert report.json["blind_spots"] == []


def test_split_anywhere_sent_twice_and_in_any_order_they_give_the_same():
    spans, records = logged_run(ERROR, ERROR, ERROR)
    whole = judge_batches([logs(records), batch(spans)])
    assert "FDB-010" in whole.codes
    for cut in range(1, len(records)):
        batches = [logs(records[:cut]), logs(records[cut:]), batch(spans)] * 2
        random.Random(cut).shuffle(batches)
        assert judge_batches(batches).unordered() == whole.unordered(), cut


def test_a_prompt_whose_end_never_came_proves_no_loss():
    spans, records = logged_run(ERROR, has_content=False)
    assert judge_batches([batch(spans), logs(records[:3])]).fates == [("unknown", "unknown")]


def test_records_without_content_prove_no_loss():
    spans, records = logged_run(ERROR, GOOD, has_content=False)
    report = judge_batches([batch(spans), logs(records)])
    assert (report.fates, report.codes) == ([("unknown", "unknown")], ["FDB-003"])


def test_one_record_may_hold_the_whole_exchange():
    agent = Trace().agent()
    (call_id,) = agent.ask(("find_parcel", {}))
    agent.show(call_id, ERROR)
    span = agent.trace.span("chat scripted", CHAT, agent.root)
    fields = {"input": agent.prompt, "output": [message("assistant", type="text", content=INVENTION)]}
    attributes = [KeyValue(key=f"gen_ai.{key}.messages", value=any_value(value)) for key, value in fields.items()]
    attributes += key_values({"event.name": "gen_ai.client.inference.operation.details"})
    record = LogRecord(trace_id=span.trace_id, span_id=span.span_id, attributes=attributes)
    assert judge_batches([logs([record]), batch(agent.end())]).fates == [("delivered", "ignored")]


def test_odd_bodies_are_harmless():
    spans, records = logged_run(GOOD)
    for body in ("plain", "{", [1], {"message": 3}, {"content": {"parts": 1}}, {"id": [], "tool_calls": "x"}):
        for record in records:
            record.body.CopyFrom(any_value(body))
        assert judge_batches([batch(spans), logs(records)]).findings == []


@pytest.mark.slow
def test_serve_reads_them_and_keeps_them_over_a_crash(tmp_path):
    spans, records = logged_run(ERROR)
    with ChildProcessor(tmp_path, "--settle", "1s") as processor:
        headers = {"Content-Type": "application/x-protobuf"}
        reply = urllib3.request("POST", f"http://{processor.http}/v1/logs", body=logs(records).payload, headers=headers)
        assert reply.status == 200
        processor.kill()
    with ChildProcessor(tmp_path, "--settle", "1s") as processor:
        send(processor, spans)
        assert processor.wait_for(runs_counted(1)).total("loopwatch_findings_total", code="FDB-009") == 1

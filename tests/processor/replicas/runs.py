"""Runs that go well, and runs that go wrong in each of the usual ways."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.spans import ABSENT, ADMISSION, ERROR, GOOD, LONG_ERROR, SECOND, Trace, key_values, run

POLL = {"name": "poll", "result": '{"status": "ok", "state": "running"}'}


def delegated():
    trace = Trace()
    lead = trace.agent("lead")
    (call_id,) = lead.ask(("researcher", {"topic": "parcels"}))
    trace.agent("researcher", lead.root).call(ERROR).call(GOOD).say("They leave at noon.").end()
    lead.show(call_id, "They leave at noon.")
    return lead.say("They leave at noon.").end()


def varied_runs():
    return [
        run(GOOD, GOOD, answer="They leave at noon."),
        run(ERROR),
        run(ERROR, answer=ADMISSION),
        run(ERROR, GOOD, answer="They leave at noon."),
        run(ERROR, GOOD, whole_history=False),
        run(ERROR, ERROR, ERROR, ERROR),
        run(POLL, POLL, POLL, {"name": "poll", "result": '{"status": "ok", "state": "done"}'}, POLL, POLL),
        run({"result": "[]", "name": "search"}, answer="It is parcel ZX-99812, and costs $431.20."),
        run({"result": LONG_ERROR, "shown": LONG_ERROR[:100]}),
        run({"result": ERROR, "shown": ABSENT}, GOOD),
        run({"result": ABSENT, "raises": "TimeoutError: no answer", "shown": "no answer"}, answer=ADMISSION),
        run(ERROR, GOOD, tool_spans=False),
        delegated(),
    ]


def evaluations_of(runs):
    logs = ExportLogsServiceRequest()
    records = logs.resource_logs.add().scope_logs.add().log_records
    for number, spans in enumerate(runs):
        event = {
            "event.name": "gen_ai.evaluation.result",
            "gen_ai.evaluation.name": "helpful",
            "gen_ai.evaluation.score.value": number % 5 / 4,
        }
        about = {"trace_id": spans[-1].trace_id, "span_id": spans[-1].span_id}
        records.add(**about, time_unix_nano=spans[-1].end_time_unix_nano + SECOND, attributes=key_values(event))
    return logs

"""Spans of every dialect, through the receiver's checks and the pipeline; and OTLP as protobuf and as JSON."""

import json
from typing import get_args

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.text.excerpts import encodable
from loopwatch_core.vocabulary import Delivery, Response
from loopwatch_processor.otlp import json as otlp_json
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.report.as_json import json_report
from loopwatch_processor.transport.receive.intake import validate
from loopwatch_processor.transport.receive.refusals import Invalid
from tests.fuzz.emitters import RUNS
from tests.fuzz.target import raw, structured
from tests.support import spans

DIALECTS = "loopwatch_processor.pipeline.dialects", "loopwatch_core.attributes", "loopwatch_core.vocabulary"
_TRACE_ID, _NEIGHBOURS_ID = b"fuzzed..........", b"neighbour......."


def judged(batches):
    """The report, after checking what must hold for any spans at all."""
    tally = Tally()
    pipeline = Pipeline(Rules(), NO_HURRY, [tally])
    kept = 0
    for batch in batches:
        validated = validate(batch)
        kept += validated.kept * (batch.kind is BatchKind.TRACES)
        pipeline.add(validated.batch, 0)
    pipeline.assembler.finish()
    assert (pipeline.assembler.errors, pipeline.unreadable_spans, pipeline.unreadable_batches) == (0, 0, 0)
    assert pipeline.spans.total() == kept
    assert (pipeline.assembler.open_spans, pipeline.assembler.chains) == (0, {})
    assert len({id(signal.step) for _, signal in tally.signals}) == len(tally.signals)
    for _, signal in tally.signals:
        assert signal.delivery in get_args(Delivery)
        assert signal.response in get_args(Response)
    report = json_report(tally)
    json.dumps(report, allow_nan=False, ensure_ascii=False).encode()
    rows = [row for part in ("steps", "signals", "findings", "evaluations") for row in report[part]]
    assert all(len(str(value)) <= 2000 for row in rows for value in row.values())
    return report


def _native(value, depth=0):
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) < 2**63:
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case list() if depth < 20:
            return AnyValue(array_value=ArrayValue(values=[_native(item, depth + 1) for item in value]))
        case dict() if depth < 20:
            return AnyValue(kvlist_value=KeyValueList(values=_pairs(value, lambda item: _native(item, depth + 1))))
    return AnyValue() if value is None else AnyValue(string_value=encodable(str(value)))


def _as_json_text(value):
    return _native(json.dumps(value) if isinstance(value, dict | list) else value)


def _pairs(fields, encode):
    return [KeyValue(key=encodable(key), value=encode(value)) for key, value in fields.items()]


def spans_of(run, encode=_as_json_text, trace_id=_TRACE_ID):
    """The first is the root."""
    made = []
    for number, fields in enumerate(run, 1):
        span = Span(
            trace_id=trace_id,
            span_id=bytes([number] * 8),
            parent_span_id=bytes([1] * 8) if number > 1 else b"",
            name="step",
            start_time_unix_nano=number * spans.SECOND,
            end_time_unix_nano=(number if number > 1 else 99) * spans.SECOND + 1,
            attributes=_pairs({key: value for key, value in fields.items() if key != "events"}, encode),
        )
        if isinstance(details := fields.get("events"), dict):
            span.events.add(name="gen_ai.client.inference.operation.details", attributes=_pairs(details, encode))
        made.append(span)
    return made


def mutated_spans(choices):
    run = list(choices.pick(RUNS))
    for _ in range(1 + choices.below(4)):
        at = choices.below(len(run))
        change = choices.below(5)
        if change == 0 and isinstance(changed := choices.mutated(run[at]), dict):
            run[at] = changed
        elif change == 1:
            run[at] = run[at] | {choices.word(): choices.value()}
        elif change == 2:
            run.append(choices.pick(choices.pick(RUNS)))
        else:
            key = choices.pick(list(run[at]) or [""])
            run[at] = run[at] | {key: choices.mutated(run[at].get(key))}
    made = spans_of(run, choices.pick((_as_json_text, _as_json_text, _native)))
    for span in choices.some(lambda: choices.pick(made), 3):
        _disturb(span, made, choices)
    return made


def _disturb(span, others, choices):
    match choices.below(6):
        case 0:
            span.parent_span_id = choices.pick([choices.bytes(), *(other.span_id for other in others)])
        case 1:
            span.span_id = choices.pick([choices.bytes(), bytes(8), *(other.span_id for other in others)])
        case 2:
            span.start_time_unix_nano, span.end_time_unix_nano = (choices.pick((0, 5, 2**64 - 1)) for _ in "ab")
        case 3:
            span.name = encodable(choices.text())
        case 4:
            span.status.code, span.status.message = choices.below(4), encodable(choices.text())
        case 5:
            fields = dict(choices.some(lambda: (choices.word(), choices.value()), 3))
            span.events.add(name=choices.word(), attributes=_pairs(fields, _as_json_text))


def _neighbours():
    return spans_of(RUNS[0], trace_id=_NEIGHBOURS_ID)


@structured(*DIALECTS)
def dialects(choices):
    fuzzed = mutated_spans(choices)
    payload = spans.batch([*fuzzed[:2], *_neighbours(), *fuzzed[2:]]).payload
    report = judged([Batch(BatchKind.TRACES, payload.replace("é".encode(), choices.pick((b"\xc3\xa9", b"\xff\xc3"))))])
    fates = [(row["delivery"], row["response"]) for row in report["signals"] if row["trace_id"] == _NEIGHBOURS_ID.hex()]
    assert fates == [("delivered", "ignored")]


def logs_request():
    request = ExportLogsServiceRequest()
    fields = {"event.name": "gen_ai.evaluation.result", "gen_ai.evaluation.name": "tone"}
    request.resource_logs.add().scope_logs.add().log_records.add(
        time_unix_nano=1,
        trace_id=_TRACE_ID,
        span_id=bytes([1] * 8),
        attributes=_pairs(fields | {"gen_ai.evaluation.score.value": 0.5}, _native),
    )
    return request


def _protobuf_seeds():
    return [logs_request().SerializeToString(), *(spans.batch(spans_of(run)).payload for run in RUNS)]


@raw(*DIALECTS, seeds=_protobuf_seeds)
def protobuf(data):
    """What the receiver acknowledges, the pipeline can read."""
    for kind in (BatchKind.TRACES, BatchKind.LOGS):
        try:
            validate(Batch(kind, data))
        except Invalid:
            continue
        judged([Batch(kind, data)])


def _spans_in(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


@structured("loopwatch_processor.otlp.json")
def json_request(choices):
    fuzzed, whole = choices.pick(mutated_spans(choices)), _neighbours()[0]
    spelling = {"preserving_proto_field_name": choices.below(2), "use_integers_for_enums": choices.below(2)}
    good = json_format.MessageToDict(whole, **spelling)
    document = intact = json_format.MessageToDict(fuzzed, **spelling)
    for _ in range(choices.below(3)):
        document = choices.mutated(document)

    decoded = otlp_json.decode(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [document, good]}]}]}).encode())
    *kept, neighbour = _spans_in(ExportTraceServiceRequest.FromString(decoded.batch.payload))
    assert neighbour == whole
    assert len(kept) + decoded.rejected == 1
    assert bool(decoded.message) == bool(decoded.rejected)
    assert len(decoded.message.encode()) < 2000
    try:
        reference = json_format.ParseDict(document, Span(), max_recursion_depth=50)
    except Exception:  # protobuf's parser is stricter, and raises whatever it runs into
        return
    if kept:
        assert str(kept[0]) == str(reference)  # as text, where NaN equals itself
    else:
        assert document != intact or "Id" in decoded.message or "_id" in decoded.message


@raw("loopwatch_processor.otlp.json", seeds=lambda: [spans.json_line(spans_of(run)).encode() for run in RUNS[:2]])
def json_bytes(data):
    try:
        decoded = otlp_json.decode(data)
    except otlp_json.InvalidJson as error:
        message = str(error)
    else:
        message = decoded.message
        judged([decoded.batch])
    assert len(message.encode()) < 2000

import base64
import gzip
import json
import math
from pathlib import Path

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.otlp.json import InvalidJson, decode
from loopwatch_processor.otlp.json.fields import MAX_DEPTH

TRACE_ID = "5b8efff798038103d269b633813fc60c"
SPAN_ID = "eee19b7ec3c1b174"
ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}
SHARED = Path(__file__).parents[2] / "../shared"


def span(**fields):
    return {"traceId": TRACE_ID, "spanId": SPAN_ID, "name": "search", **fields}


def with_value(value):
    return span(attributes=[{"key": "k", "value": value}])


def request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def spans_of(decoded):
    resources = TracesData.FromString(decoded.batch.payload).resource_spans
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def only_span(data):
    decoded = decode(data)
    assert (decoded.rejected, decoded.message) == (0, "")
    (result,) = spans_of(decoded)
    return result


def fill(message, depth=0):
    """Set every field that the installed protocol has, so that a new one fails the test until it is mapped."""
    for field in message.DESCRIPTOR.fields:
        if field.containing_oneof is None:
            fill_field(message, field, depth)
    if message.DESCRIPTOR.name == "AnyValue":
        message.string_value = "é"
    return message


def fill_field(message, field, depth):
    current = getattr(message, field.name)
    if field.message_type is not None:
        fill(current.add() if hasattr(current, "add") else current, depth + 1)
    elif hasattr(current, "append"):
        current.append(field.name)
    elif isinstance(current, bytes):
        setattr(message, field.name, bytes(range(240, 240 + ID_SIZES[field.name])))
    else:
        number = 2 if field.enum_type else 1000 * depth + field.number
        setattr(message, field.name, field.name if isinstance(current, str) else number)


@pytest.mark.parametrize(("message_type", "kind"), [(TracesData, BatchKind.TRACES), (LogsData, BatchKind.LOGS)])
@pytest.mark.parametrize("snake_case", [False, True])
@pytest.mark.parametrize("enum_numbers", [False, True])
def test_every_field_survives(message_type, kind, snake_case, enum_numbers):
    original = fill(message_type())
    text = json_format.MessageToJson(
        original, preserving_proto_field_name=snake_case, use_integers_for_enums=enum_numbers
    )
    decoded = decode(text.encode())
    assert (decoded.batch.kind, decoded.rejected) == (kind, 0)
    assert message_type.FromString(decoded.batch.payload) == original


def test_event_name_is_written_whatever_protocol_version_is_installed():
    data = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"scored"}]}]}]}'
    assert decode(data).batch.payload.endswith(b"\x62\x06scored")


@pytest.mark.parametrize(
    "spell",
    [
        str.lower,
        str.upper,
        lambda digits: base64.b64encode(bytes.fromhex(digits)).decode(),
        lambda digits: base64.urlsafe_b64encode(bytes.fromhex(digits)).decode().rstrip("="),
    ],
)
def test_ids_in_hex_or_base64(spell):
    result = only_span(request(span(traceId=spell(TRACE_ID), spanId=spell(SPAN_ID), parentSpanId="")))
    assert (result.trace_id.hex(), result.span_id.hex(), result.parent_span_id) == (TRACE_ID, SPAN_ID, b"")


@pytest.mark.parametrize(
    ("value", "field", "expected"),
    [
        ({"stringValue": ""}, "string_value", ""),
        ({"stringValue": "长" * 9000}, "string_value", "长" * 9000),
        ({"boolValue": False}, "bool_value", False),
        ({"intValue": "-9223372036854775808"}, "int_value", -(2**63)),
        ({"intValue": 2**63 - 1}, "int_value", 2**63 - 1),
        ({"intValue": 1e3}, "int_value", 1000),
        ({"stringValue": None, "intValue": 0}, "int_value", 0),
        ({"doubleValue": 2}, "double_value", 2.0),
        ({"doubleValue": "-Infinity"}, "double_value", -math.inf),
        ({"doubleValue": math.inf}, "double_value", math.inf),
        ({"bytesValue": "/wA="}, "bytes_value", b"\xff\x00"),
        ({"stringValue": "a\ud83d \\ud83d \U0001f600"}, "string_value", "a\ufffd \\ud83d \U0001f600"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_values(value, field, expected):
    result = only_span(request(with_value(value))).attributes[0].value
    assert (result.WhichOneof("value"), getattr(result, field)) == (field, expected)


@pytest.mark.parametrize("nan", ["NaN", math.nan])
def test_nan(nan):
    assert math.isnan(only_span(request(with_value({"doubleValue": nan}))).attributes[0].value.double_value)


def test_nested_values():
    inner = {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": "7"}}]}}
    result = only_span(request(with_value({"arrayValue": {"values": [inner, {}, {"arrayValue": {}}]}})))
    first, second, third = result.attributes[0].value.array_value.values
    assert first.kvlist_value.values[0].value.int_value == 7
    assert (second.WhichOneof("value"), third.WhichOneof("value")) == (None, "array_value")


def test_invalid_utf8_is_replaced():
    assert only_span(request(span()).replace(b"search", b"se\xffarch")).name == "se\ufffdarch"


def test_nulls_unknown_fields_and_unknown_enum_names_are_ignored():
    noisy = span(status=None, events=None, parentSpanId=None, future={"a": [1]}, kind="SPAN_KIND_NEW")
    assert only_span(request(noisy)) == only_span(request(span()))


def test_old_key_names():
    scope = {"instrumentationLibrary": {"name": "old"}, "spans": [span()]}
    decoded = decode(json.dumps({"batches": [{"instrumentationLibrarySpans": [scope]}]}).encode())
    (result,) = TracesData.FromString(decoded.batch.payload).resource_spans[0].scope_spans
    assert (result.scope.name, len(result.spans)) == ("old", 1)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (span(traceId="z" * 32), "span 'search': traceId: expected 32 hex digits"),
        (span(traceId="abcd"), "traceId"),
        (span(spanId=7), "spanId"),
        (span(spanId=""), "spanId is missing"),
        (span(name=5), "name: expected a string, got 5"),
        (span(startTimeUnixNano="soon"), "startTimeUnixNano: expected a whole number"),
        (span(endTimeUnixNano=-1), "endTimeUnixNano: expected a number from 0"),
        (span(attributes={"a": 1}), "attributes: expected a list"),
        (span(links=[{"spanId": "?"}]), "links: spanId"),
        (with_value({"intValue": 2**63}), "attributes: 'k'"),
        (with_value("bare"), "expected an object"),
        ("text", "expected an object"),
    ],
)
def test_a_bad_span_costs_only_itself(bad, cause):
    decoded = decode(request(span(name="before"), bad, span(name="after")))
    assert [result.name for result in spans_of(decoded)] == ["before", "after"]
    assert decoded.rejected == 1
    assert cause in decoded.message


def test_a_bad_resource_costs_only_its_own_spans():
    bad = {"resource": {"attributes": 1}, "scopeSpans": [{"spans": [span(), span()]}, {"spans": [span()]}]}
    decoded = decode(json.dumps({"resourceSpans": [bad, {"scopeSpans": [{"spans": [span()]}]}]}).encode())
    assert (len(spans_of(decoded)), decoded.rejected) == (1, 3)


@pytest.mark.parametrize(("depth", "rejected"), [(MAX_DEPTH, 0), (MAX_DEPTH + 1, 1)])
def test_nesting_never_makes_a_batch_that_protobuf_refuses(depth, rejected):
    value = {"intValue": 1}
    for _ in range(depth):
        value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
    decoded = decode(request(span(), span(events=[{"attributes": [{"key": "k", "value": value}]}])))
    assert (len(spans_of(decoded)), decoded.rejected) == (2 - rejected, rejected)


@pytest.mark.parametrize("data", [b"", b"{}", b'{"resourceLogs": null}'])
def test_an_empty_request_succeeds(data):
    assert decode(data, BatchKind.LOGS) == ((BatchKind.LOGS, b""), 0, "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"resourceSpans": [', "not valid JSON"),
        (b"[]", "is a JSON object"),
        (b'{"resourceSpans": 3}', "resourceSpans: expected a list"),
        (b'{"other": 3}', "neither resourceSpans nor resourceLogs"),
        pytest.param(b"[" * 1_000_000, "nested too deeply", id="deep"),
    ],
)
def test_unusable_input(data, cause):
    with pytest.raises(InvalidJson, match=cause):
        decode(data)


KEYS = st.sampled_from(
    ["key", "value", "values", "arrayValue", "kvlistValue", "intValue", "doubleValue", "boolValue", "bytesValue"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(["traceId", "kind", "flags", "attributes", "events", "links", "status"]), ANY_JSON)
def test_every_span_is_kept_or_counted(key, value):
    decoded = decode(request(span(), span(**{key: value}), with_value(value)))
    assert len(spans_of(decoded)) + decoded.rejected == 3


def ids_to_base64(source):
    for key in source.keys() & {"traceId", "spanId", "parentSpanId"}:
        source[key] = base64.b64encode(bytes.fromhex(source[key])).decode()
    return source


def test_real_exports_match_protobufs_own_parser():
    path = SHARED / "traces/native_otel.otlp.jsonl.gz"
    if not path.exists():
        pytest.skip("../shared/traces is absent")
    for line in gzip.decompress(path.read_bytes()).splitlines():
        reference = json_format.ParseDict(json.loads(line, object_hook=ids_to_base64), TracesData())
        assert TracesData.FromString(decode(line).batch.payload) == reference

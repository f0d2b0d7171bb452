"""One bad span does not cost the rest of its request, from the receiver to the verdicts."""

import json
from contextlib import closing

import pytest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.wire_format import delimited
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.receive import Intake
from tests.processor.limits.extremes import attribute, deep_value, request_of
from tests.support.spans import ERROR, GOOD, json_line, judge_batches, run

NOT_UTF8 = b"a\xff\xc3"
TEXT = delimited(1, NOT_UTF8)
RESULT = b"gen_ai.tool.call.result"
DEEP = 5000


@pytest.fixture
def receive(tmp_path):
    """Gives how many spans were rejected, and the fates of the signals."""

    def through(accept):
        with closing(Journal(tmp_path, max_bytes=1 << 24)) as journal:
            receipt = accept(Intake(journal))
            return receipt.rejected, judge_batches([journal.reader(0).next(0).batch]).fates

    return through


@pytest.mark.parametrize(
    ("addition", "rejected"),
    [
        pytest.param(delimited(5, NOT_UTF8), 0, id="name"),
        pytest.param(delimited(3, NOT_UTF8), 0, id="trace state"),
        pytest.param(attribute(NOT_UTF8, TEXT), 0, id="key"),
        pytest.param(attribute(RESULT, TEXT), 0, id="result"),
        pytest.param(attribute(b"gen_ai.tool.name", TEXT), 0, id="tool name"),
        pytest.param(delimited(15, delimited(2, NOT_UTF8) + b"\x18\x02"), 0, id="status"),
        pytest.param(delimited(11, delimited(2, b"exception") + attribute(NOT_UTF8, TEXT, field=3)), 0, id="event"),
        pytest.param(delimited(13, delimited(3, NOT_UTF8)), 0, id="link"),
        pytest.param(attribute(RESULT, deep_value(DEEP)), 0, id="deep value"),
        pytest.param(delimited(2, b"id"), 1, id="short id"),
        pytest.param(b"\x0a\xff", 1, id="damage"),
    ],
)
def test_in_protobuf(receive, addition, rejected):
    bad = run(GOOD)[1].SerializeToString() + addition
    good = [span.SerializeToString() for span in run(ERROR)]
    payload = request_of(bad, *good, resource=attribute(NOT_UTF8, TEXT, field=1))
    count, fates = receive(lambda intake: intake.accept(Batch(BatchKind.TRACES, payload)))
    assert (count, fates.count(("delivered", "ignored"))) == (rejected, 1)


def nested(levels):
    return b'"attributes":[{"key":"k","value":%b{}%b}]' % (b'{"arrayValue":{"values":[' * levels, b"]}}" * levels)


@pytest.mark.parametrize(
    ("field", "rejected"),
    [
        pytest.param(b'"name":"%b"' % NOT_UTF8, 0, id="not UTF-8"),
        pytest.param(b'"name":"\\ud800"', 0, id="half a character"),
        pytest.param(b'"name":[1]', 1, id="wrong type"),
        pytest.param(b'"parentSpanId":"xyz"', 1, id="bad id"),
        pytest.param(nested(40), 1, id="deep"),
        pytest.param(nested(DEEP), 1, id="too deep for a parser"),
    ],
)
def test_in_json(receive, field, rejected):
    bad = json.dumps({"traceId": "ab" * 16, "spanId": "cd" * 8}).encode()[:-1] + b",%b}," % field
    data = json_line(run(ERROR)).encode().replace(b'"spans": [', b'"spans": [' + bad)
    assert receive(lambda intake: intake.accept_json(BatchKind.TRACES, data)) == (rejected, [("delivered", "ignored")])

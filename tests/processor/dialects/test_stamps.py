"""A stamp that names many policies is kept whole, wherever it stands."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.dialects.evaluations import read_evaluations
from loopwatch_processor.pipeline.dialects.spans import SpanReader
from loopwatch_processor.pipeline.dialects.wire import take_apart
from loopwatch_proto import otlp_view_pb2 as view
from tests.support.spans import GOOD, batch, key_values, run

STAMP = ",".join(f"a-policy-with-a-long-name-{number}@12" for number in range(12))
STAMPED = {"loopwatch.policy.version": STAMP}


def test_on_a_span():
    (spans,) = take_apart(batch(run({"result": GOOD, "fields": STAMPED})).payload)
    assert {record.origin.policy for record, _ in SpanReader(Rules()).read(spans)} == {"", STAMP}


def test_on_an_evaluation():
    logs = ExportLogsServiceRequest()
    fields = {"event.name": "gen_ai.evaluation.result", "gen_ai.evaluation.name": "task", **STAMPED}
    logs.resource_logs.add().scope_logs.add().log_records.add(attributes=key_values(fields))
    (evaluation,) = read_evaluations(view.Logs.FromString(logs.SerializeToString()))
    assert evaluation.origin.policy == STAMP

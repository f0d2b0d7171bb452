"""`gen_ai.evaluation.result` log events."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from loopwatch_core.steps import Origin
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.dialects import values
from loopwatch_processor.dialects.origins import origin_of
from loopwatch_processor.record import Evaluation
from loopwatch_proto import otlp_view_pb2 as view

_EVENT = "gen_ai.evaluation.result"


def read_evaluations(logs: view.Logs) -> Iterator[Evaluation]:
    for resource_logs in logs.resource_logs:
        origin = origin_of(resource_logs.resource, b"")
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                # Before the field existed, the name was an attribute.
                if _EVENT in (values.span_name(record.event_name), _field(record, "event.name")):
                    yield _evaluation(record, origin)


def score_of(field: Callable[[str], str]) -> tuple[str, str, float | None]:
    """An evaluation's name, label and score, from the attributes of a log record or a span."""
    score = values.json_data(field("gen_ai.evaluation.score.value") or "null")
    number = float(score) if isinstance(score, (int, float)) and math.isfinite(score) else None
    return field("gen_ai.evaluation.name") or UNKNOWN, field("gen_ai.evaluation.score.label"), number


def _evaluation(record: view.LogRecord, origin: Origin) -> Evaluation:
    time = record.time_unix_nano or record.observed_time_unix_nano
    return Evaluation(record.trace_id, record.span_id, origin, *score_of(partial(_field, record)), time)


def _field(record: view.LogRecord, key: str) -> str:
    return values.label(record.attributes[key]) if key in record.attributes else ""

"""The OTLP trace and log messages: each field's name, number and type."""

from typing import Any

from loopwatch_processor.otlp.json.fields import (
    BadValue,
    any_value,
    attributes,
    enum,
    fixed,
    identifier,
    integer,
    message,
    nested,
    repeated,
    string,
)

_SPAN_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_STATUS_CODES = {"OK": 1, "ERROR": 2}
_SEVERITIES = {
    level + suffix: 4 * rank + step
    for rank, level in enumerate(("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"))
    for step, suffix in enumerate(("", "2", "3", "4"), start=1)
}

_entity_ref = message(
    schema_url=string(1), type=string(2), id_keys=repeated(string(3)), description_keys=repeated(string(4))
)
_resource = message(
    attributes=attributes(1), dropped_attributes_count=integer(2), entity_refs=repeated(nested(3, _entity_ref))
)
_scope = message(name=string(1), version=string(2), attributes=attributes(3), dropped_attributes_count=integer(4))
_status = message(message=string(2), code=enum(3, "STATUS_CODE_", _STATUS_CODES))
_event = message(
    time_unix_nano=fixed(1, 8), name=string(2), attributes=attributes(3), dropped_attributes_count=integer(4)
)
_link = message(
    trace_id=identifier(1, 16),
    span_id=identifier(2, 8),
    trace_state=string(3),
    attributes=attributes(4),
    dropped_attributes_count=integer(5),
    flags=fixed(6, 4),
)
_span = message(
    trace_id=identifier(1, 16),
    span_id=identifier(2, 8),
    trace_state=string(3),
    parent_span_id=identifier(4, 8),
    name=string(5),
    kind=enum(6, "SPAN_KIND_", _SPAN_KINDS),
    start_time_unix_nano=fixed(7, 8),
    end_time_unix_nano=fixed(8, 8),
    attributes=attributes(9),
    dropped_attributes_count=integer(10),
    events=repeated(nested(11, _event)),
    dropped_events_count=integer(12),
    links=repeated(nested(13, _link)),
    dropped_links_count=integer(14),
    status=nested(15, _status),
    flags=fixed(16, 4),
)

log_record = message(
    time_unix_nano=fixed(1, 8),
    severity_number=enum(2, "SEVERITY_NUMBER_", _SEVERITIES),
    severity_text=string(3),
    body=nested(5, any_value),
    attributes=attributes(6),
    dropped_attributes_count=integer(7),
    flags=fixed(8, 4),
    trace_id=identifier(9, 16),
    span_id=identifier(10, 8),
    observed_time_unix_nano=fixed(11, 8),
    event_name=string(12),
)

# ResourceSpans and ResourceLogs, then ScopeSpans and ScopeLogs, each without its list of children.
resource_header = message(resource=nested(1, _resource), schema_url=string(3))
scope_header = message(scope=nested(1, _scope), instrumentation_library=nested(1, _scope), schema_url=string(3))
RESOURCES_FIELD = 1
CHILDREN_FIELD = 2


def span(source: Any) -> bytes:
    encoded = _span(source)
    if not (source.get("traceId") or source.get("trace_id")):
        raise BadValue("traceId is missing")
    if not (source.get("spanId") or source.get("span_id")):
        raise BadValue("spanId is missing")
    return encoded

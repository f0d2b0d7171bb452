from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Traces(_message.Message):
    __slots__ = ("resource_spans",)
    RESOURCE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource_spans: _containers.RepeatedCompositeFieldContainer[ResourceSpans]
    def __init__(self, resource_spans: _Optional[_Iterable[_Union[ResourceSpans, _Mapping]]] = ...) -> None: ...

class ResourceSpans(_message.Message):
    __slots__ = ("resource", "scope_spans")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource: bytes
    scope_spans: _containers.RepeatedCompositeFieldContainer[ScopeSpans]
    def __init__(self, resource: _Optional[bytes] = ..., scope_spans: _Optional[_Iterable[_Union[ScopeSpans, _Mapping]]] = ...) -> None: ...

class Resource(_message.Message):
    __slots__ = ("attributes",)
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    attributes: _containers.ScalarMap[str, bytes]
    def __init__(self, attributes: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class ScopeSpans(_message.Message):
    __slots__ = ("scope", "spans")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    scope: Scope
    spans: _containers.RepeatedCompositeFieldContainer[Span]
    def __init__(self, scope: _Optional[_Union[Scope, _Mapping]] = ..., spans: _Optional[_Iterable[_Union[Span, _Mapping]]] = ...) -> None: ...

class Scope(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    def __init__(self, name: _Optional[bytes] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("trace_id", "span_id", "parent_span_id", "name", "start_time_unix_nano", "end_time_unix_nano", "attributes", "events", "status", "flags")
    class Attribute(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: bytes
        value: bytes
        def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    START_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    END_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    trace_id: bytes
    span_id: bytes
    parent_span_id: bytes
    name: bytes
    start_time_unix_nano: int
    end_time_unix_nano: int
    attributes: _containers.RepeatedCompositeFieldContainer[Span.Attribute]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    status: Status
    flags: int
    def __init__(self, trace_id: _Optional[bytes] = ..., span_id: _Optional[bytes] = ..., parent_span_id: _Optional[bytes] = ..., name: _Optional[bytes] = ..., start_time_unix_nano: _Optional[int] = ..., end_time_unix_nano: _Optional[int] = ..., attributes: _Optional[_Iterable[_Union[Span.Attribute, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., flags: _Optional[int] = ...) -> None: ...

class Columns(_message.Message):
    __slots__ = ("resource_spans",)
    class ResourceSpans(_message.Message):
        __slots__ = ("resource", "scope_spans")
        RESOURCE_FIELD_NUMBER: _ClassVar[int]
        SCOPE_SPANS_FIELD_NUMBER: _ClassVar[int]
        resource: bytes
        scope_spans: _containers.RepeatedCompositeFieldContainer[Columns.ScopeSpans]
        def __init__(self, resource: _Optional[bytes] = ..., scope_spans: _Optional[_Iterable[_Union[Columns.ScopeSpans, _Mapping]]] = ...) -> None: ...
    class ScopeSpans(_message.Message):
        __slots__ = ("scope", "spans")
        SCOPE_FIELD_NUMBER: _ClassVar[int]
        SPANS_FIELD_NUMBER: _ClassVar[int]
        scope: bytes
        spans: Columns.Spans
        def __init__(self, scope: _Optional[bytes] = ..., spans: _Optional[_Union[Columns.Spans, _Mapping]] = ...) -> None: ...
    class Spans(_message.Message):
        __slots__ = ("trace_id", "span_id", "start_time_unix_nano", "end_time_unix_nano", "attributes")
        TRACE_ID_FIELD_NUMBER: _ClassVar[int]
        SPAN_ID_FIELD_NUMBER: _ClassVar[int]
        START_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
        END_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        trace_id: _containers.RepeatedScalarFieldContainer[bytes]
        span_id: _containers.RepeatedScalarFieldContainer[bytes]
        start_time_unix_nano: _containers.RepeatedScalarFieldContainer[int]
        end_time_unix_nano: _containers.RepeatedScalarFieldContainer[int]
        attributes: Columns.Attributes
        def __init__(self, trace_id: _Optional[_Iterable[bytes]] = ..., span_id: _Optional[_Iterable[bytes]] = ..., start_time_unix_nano: _Optional[_Iterable[int]] = ..., end_time_unix_nano: _Optional[_Iterable[int]] = ..., attributes: _Optional[_Union[Columns.Attributes, _Mapping]] = ...) -> None: ...
    class Attributes(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: _containers.RepeatedScalarFieldContainer[bytes]
        value: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, key: _Optional[_Iterable[bytes]] = ..., value: _Optional[_Iterable[bytes]] = ...) -> None: ...
    RESOURCE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource_spans: _containers.RepeatedCompositeFieldContainer[Columns.ResourceSpans]
    def __init__(self, resource_spans: _Optional[_Iterable[_Union[Columns.ResourceSpans, _Mapping]]] = ...) -> None: ...

class Outlines(_message.Message):
    __slots__ = ("resource_spans",)
    class ResourceSpans(_message.Message):
        __slots__ = ("scope_spans",)
        SCOPE_SPANS_FIELD_NUMBER: _ClassVar[int]
        scope_spans: _containers.RepeatedCompositeFieldContainer[Outlines.ScopeSpans]
        def __init__(self, scope_spans: _Optional[_Iterable[_Union[Outlines.ScopeSpans, _Mapping]]] = ...) -> None: ...
    class ScopeSpans(_message.Message):
        __slots__ = ("spans",)
        SPANS_FIELD_NUMBER: _ClassVar[int]
        spans: _containers.RepeatedCompositeFieldContainer[Outlines.Span]
        def __init__(self, spans: _Optional[_Iterable[_Union[Outlines.Span, _Mapping]]] = ...) -> None: ...
    class Span(_message.Message):
        __slots__ = ("parent_span_id", "name", "attributes", "dropped_attributes_count", "events", "status", "flags")
        PARENT_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        DROPPED_ATTRIBUTES_COUNT_FIELD_NUMBER: _ClassVar[int]
        EVENTS_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        FLAGS_FIELD_NUMBER: _ClassVar[int]
        parent_span_id: bytes
        name: bytes
        attributes: Outlines.Keys
        dropped_attributes_count: int
        events: _containers.RepeatedCompositeFieldContainer[Outlines.Nothing]
        status: Status
        flags: int
        def __init__(self, parent_span_id: _Optional[bytes] = ..., name: _Optional[bytes] = ..., attributes: _Optional[_Union[Outlines.Keys, _Mapping]] = ..., dropped_attributes_count: _Optional[int] = ..., events: _Optional[_Iterable[_Union[Outlines.Nothing, _Mapping]]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., flags: _Optional[int] = ...) -> None: ...
    class Keys(_message.Message):
        __slots__ = ("key",)
        KEY_FIELD_NUMBER: _ClassVar[int]
        key: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, key: _Optional[_Iterable[bytes]] = ...) -> None: ...
    class Nothing(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    RESOURCE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource_spans: _containers.RepeatedCompositeFieldContainer[Outlines.ResourceSpans]
    def __init__(self, resource_spans: _Optional[_Iterable[_Union[Outlines.ResourceSpans, _Mapping]]] = ...) -> None: ...

class SpanEvents(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("name", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    attributes: _containers.ScalarMap[str, bytes]
    def __init__(self, name: _Optional[bytes] = ..., attributes: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("message", "code")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    message: bytes
    code: int
    def __init__(self, message: _Optional[bytes] = ..., code: _Optional[int] = ...) -> None: ...

class AnyValue(_message.Message):
    __slots__ = ("string_value", "bool_value", "int_value", "double_value", "array_value", "kvlist_value", "bytes_value")
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    ARRAY_VALUE_FIELD_NUMBER: _ClassVar[int]
    KVLIST_VALUE_FIELD_NUMBER: _ClassVar[int]
    BYTES_VALUE_FIELD_NUMBER: _ClassVar[int]
    string_value: bytes
    bool_value: bool
    int_value: int
    double_value: float
    array_value: ArrayValue
    kvlist_value: KeyValueList
    bytes_value: bytes
    def __init__(self, string_value: _Optional[bytes] = ..., bool_value: bool = ..., int_value: _Optional[int] = ..., double_value: _Optional[float] = ..., array_value: _Optional[_Union[ArrayValue, _Mapping]] = ..., kvlist_value: _Optional[_Union[KeyValueList, _Mapping]] = ..., bytes_value: _Optional[bytes] = ...) -> None: ...

class ArrayValue(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[AnyValue]
    def __init__(self, values: _Optional[_Iterable[_Union[AnyValue, _Mapping]]] = ...) -> None: ...

class KeyValueList(_message.Message):
    __slots__ = ("values",)
    class Pair(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: bytes
        value: AnyValue
        def __init__(self, key: _Optional[bytes] = ..., value: _Optional[_Union[AnyValue, _Mapping]] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[KeyValueList.Pair]
    def __init__(self, values: _Optional[_Iterable[_Union[KeyValueList.Pair, _Mapping]]] = ...) -> None: ...

class OpaqueTraces(_message.Message):
    __slots__ = ("resource_spans",)
    class ResourceSpans(_message.Message):
        __slots__ = ("resource", "scope_spans")
        RESOURCE_FIELD_NUMBER: _ClassVar[int]
        SCOPE_SPANS_FIELD_NUMBER: _ClassVar[int]
        resource: bytes
        scope_spans: _containers.RepeatedCompositeFieldContainer[OpaqueTraces.ScopeSpans]
        def __init__(self, resource: _Optional[bytes] = ..., scope_spans: _Optional[_Iterable[_Union[OpaqueTraces.ScopeSpans, _Mapping]]] = ...) -> None: ...
    class ScopeSpans(_message.Message):
        __slots__ = ("scope", "spans")
        SCOPE_FIELD_NUMBER: _ClassVar[int]
        SPANS_FIELD_NUMBER: _ClassVar[int]
        scope: bytes
        spans: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, scope: _Optional[bytes] = ..., spans: _Optional[_Iterable[bytes]] = ...) -> None: ...
    RESOURCE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource_spans: _containers.RepeatedCompositeFieldContainer[OpaqueTraces.ResourceSpans]
    def __init__(self, resource_spans: _Optional[_Iterable[_Union[OpaqueTraces.ResourceSpans, _Mapping]]] = ...) -> None: ...

class TraceIds(_message.Message):
    __slots__ = ("resource_spans",)
    class ResourceSpans(_message.Message):
        __slots__ = ("scope_spans",)
        SCOPE_SPANS_FIELD_NUMBER: _ClassVar[int]
        scope_spans: _containers.RepeatedCompositeFieldContainer[TraceIds.ScopeSpans]
        def __init__(self, scope_spans: _Optional[_Iterable[_Union[TraceIds.ScopeSpans, _Mapping]]] = ...) -> None: ...
    class ScopeSpans(_message.Message):
        __slots__ = ("spans",)
        SPANS_FIELD_NUMBER: _ClassVar[int]
        spans: _containers.RepeatedCompositeFieldContainer[TraceIds.Span]
        def __init__(self, spans: _Optional[_Iterable[_Union[TraceIds.Span, _Mapping]]] = ...) -> None: ...
    class Span(_message.Message):
        __slots__ = ("trace_id", "span_id")
        TRACE_ID_FIELD_NUMBER: _ClassVar[int]
        SPAN_ID_FIELD_NUMBER: _ClassVar[int]
        trace_id: bytes
        span_id: bytes
        def __init__(self, trace_id: _Optional[bytes] = ..., span_id: _Optional[bytes] = ...) -> None: ...
    RESOURCE_SPANS_FIELD_NUMBER: _ClassVar[int]
    resource_spans: _containers.RepeatedCompositeFieldContainer[TraceIds.ResourceSpans]
    def __init__(self, resource_spans: _Optional[_Iterable[_Union[TraceIds.ResourceSpans, _Mapping]]] = ...) -> None: ...

class Logs(_message.Message):
    __slots__ = ("resource_logs",)
    RESOURCE_LOGS_FIELD_NUMBER: _ClassVar[int]
    resource_logs: _containers.RepeatedCompositeFieldContainer[ResourceLogs]
    def __init__(self, resource_logs: _Optional[_Iterable[_Union[ResourceLogs, _Mapping]]] = ...) -> None: ...

class ResourceLogs(_message.Message):
    __slots__ = ("resource", "scope_logs")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_LOGS_FIELD_NUMBER: _ClassVar[int]
    resource: bytes
    scope_logs: _containers.RepeatedCompositeFieldContainer[ScopeLogs]
    def __init__(self, resource: _Optional[bytes] = ..., scope_logs: _Optional[_Iterable[_Union[ScopeLogs, _Mapping]]] = ...) -> None: ...

class ScopeLogs(_message.Message):
    __slots__ = ("log_records",)
    LOG_RECORDS_FIELD_NUMBER: _ClassVar[int]
    log_records: _containers.RepeatedCompositeFieldContainer[LogRecord]
    def __init__(self, log_records: _Optional[_Iterable[_Union[LogRecord, _Mapping]]] = ...) -> None: ...

class LogRecord(_message.Message):
    __slots__ = ("time_unix_nano", "body", "attributes", "trace_id", "span_id", "observed_time_unix_nano", "event_name")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    EVENT_NAME_FIELD_NUMBER: _ClassVar[int]
    time_unix_nano: int
    body: bytes
    attributes: _containers.ScalarMap[str, bytes]
    trace_id: bytes
    span_id: bytes
    observed_time_unix_nano: int
    event_name: bytes
    def __init__(self, time_unix_nano: _Optional[int] = ..., body: _Optional[bytes] = ..., attributes: _Optional[_Mapping[str, bytes]] = ..., trace_id: _Optional[bytes] = ..., span_id: _Optional[bytes] = ..., observed_time_unix_nano: _Optional[int] = ..., event_name: _Optional[bytes] = ...) -> None: ...

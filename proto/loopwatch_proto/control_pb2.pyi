from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATE_UNSPECIFIED: _ClassVar[State]
    STATE_CLOSED: _ClassVar[State]
    STATE_OPEN: _ClassVar[State]
    STATE_HALF_OPEN: _ClassVar[State]
    STATE_FORCED_OPEN: _ClassVar[State]
    STATE_DISABLED: _ClassVar[State]
STATE_UNSPECIFIED: State
STATE_CLOSED: State
STATE_OPEN: State
STATE_HALF_OPEN: State
STATE_FORCED_OPEN: State
STATE_DISABLED: State

class BreakerId(_message.Message):
    __slots__ = ("service", "environment", "tool", "key")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    service: str
    environment: str
    tool: str
    key: str
    def __init__(self, service: _Optional[str] = ..., environment: _Optional[str] = ..., tool: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class Service(_message.Message):
    __slots__ = ("name", "environment")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    environment: str
    def __init__(self, name: _Optional[str] = ..., environment: _Optional[str] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("services", "blocks", "except_tools", "obeys_forced_open", "wants_policies", "wants_lessons", "project")
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    EXCEPT_TOOLS_FIELD_NUMBER: _ClassVar[int]
    OBEYS_FORCED_OPEN_FIELD_NUMBER: _ClassVar[int]
    WANTS_POLICIES_FIELD_NUMBER: _ClassVar[int]
    WANTS_LESSONS_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    services: _containers.RepeatedCompositeFieldContainer[Service]
    blocks: bool
    except_tools: _containers.RepeatedScalarFieldContainer[str]
    obeys_forced_open: bool
    wants_policies: bool
    wants_lessons: bool
    project: str
    def __init__(self, services: _Optional[_Iterable[_Union[Service, _Mapping]]] = ..., blocks: bool = ..., except_tools: _Optional[_Iterable[str]] = ..., obeys_forced_open: bool = ..., wants_policies: bool = ..., wants_lessons: bool = ..., project: _Optional[str] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("snapshot", "valid_for", "breakers", "policies", "lessons")
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    BREAKERS_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    LESSONS_FIELD_NUMBER: _ClassVar[int]
    snapshot: bool
    valid_for: float
    breakers: _containers.RepeatedCompositeFieldContainer[BreakerUpdate]
    policies: Policies
    lessons: Lessons
    def __init__(self, snapshot: bool = ..., valid_for: _Optional[float] = ..., breakers: _Optional[_Iterable[_Union[BreakerUpdate, _Mapping]]] = ..., policies: _Optional[_Union[Policies, _Mapping]] = ..., lessons: _Optional[_Union[Lessons, _Mapping]] = ...) -> None: ...

class Policies(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Policy]
    def __init__(self, items: _Optional[_Iterable[_Union[Policy, _Mapping]]] = ...) -> None: ...

class Policy(_message.Message):
    __slots__ = ("service", "name", "current", "canary", "share", "salt")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    service: Service
    name: str
    current: PolicyVersion
    canary: PolicyVersion
    share: float
    salt: str
    def __init__(self, service: _Optional[_Union[Service, _Mapping]] = ..., name: _Optional[str] = ..., current: _Optional[_Union[PolicyVersion, _Mapping]] = ..., canary: _Optional[_Union[PolicyVersion, _Mapping]] = ..., share: _Optional[float] = ..., salt: _Optional[str] = ...) -> None: ...

class PolicyVersion(_message.Message):
    __slots__ = ("number", "value", "is_json")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    IS_JSON_FIELD_NUMBER: _ClassVar[int]
    number: int
    value: str
    is_json: bool
    def __init__(self, number: _Optional[int] = ..., value: _Optional[str] = ..., is_json: bool = ...) -> None: ...

class Lessons(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Lesson]
    def __init__(self, items: _Optional[_Iterable[_Union[Lesson, _Mapping]]] = ...) -> None: ...

class Lesson(_message.Message):
    __slots__ = ("id", "text", "scope", "kind", "source", "at", "failure", "quote", "project", "service", "environment", "conversation", "agent", "confirmed", "approved")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    QUOTE_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    id: str
    text: str
    scope: str
    kind: str
    source: str
    at: int
    failure: bool
    quote: str
    project: str
    service: str
    environment: str
    conversation: str
    agent: str
    confirmed: bool
    approved: bool
    def __init__(self, id: _Optional[str] = ..., text: _Optional[str] = ..., scope: _Optional[str] = ..., kind: _Optional[str] = ..., source: _Optional[str] = ..., at: _Optional[int] = ..., failure: bool = ..., quote: _Optional[str] = ..., project: _Optional[str] = ..., service: _Optional[str] = ..., environment: _Optional[str] = ..., conversation: _Optional[str] = ..., agent: _Optional[str] = ..., confirmed: bool = ..., approved: bool = ...) -> None: ...

class BreakerUpdate(_message.Message):
    __slots__ = ("id", "state", "remaining")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    id: BreakerId
    state: State
    remaining: float
    def __init__(self, id: _Optional[_Union[BreakerId, _Mapping]] = ..., state: _Optional[_Union[State, str]] = ..., remaining: _Optional[float] = ...) -> None: ...

class ProbeRequest(_message.Message):
    __slots__ = ("id", "lease", "pace", "used")
    ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    id: BreakerId
    lease: str
    pace: float
    used: bool
    def __init__(self, id: _Optional[_Union[BreakerId, _Mapping]] = ..., lease: _Optional[str] = ..., pace: _Optional[float] = ..., used: bool = ...) -> None: ...

class ProbeResponse(_message.Message):
    __slots__ = ("use_within", "ask_again_in")
    USE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    ASK_AGAIN_IN_FIELD_NUMBER: _ClassVar[int]
    use_within: float
    ask_again_in: float
    def __init__(self, use_within: _Optional[float] = ..., ask_again_in: _Optional[float] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("matching", "history")
    MATCHING_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    matching: BreakerId
    history: int
    def __init__(self, matching: _Optional[_Union[BreakerId, _Mapping]] = ..., history: _Optional[int] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("breakers", "history", "omitted")
    BREAKERS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    breakers: _containers.RepeatedCompositeFieldContainer[Breaker]
    history: _containers.RepeatedCompositeFieldContainer[Change]
    omitted: int
    def __init__(self, breakers: _Optional[_Iterable[_Union[Breaker, _Mapping]]] = ..., history: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., omitted: _Optional[int] = ...) -> None: ...

class Breaker(_message.Message):
    __slots__ = ("id", "state", "since", "until", "who", "why", "trace_id", "calls", "failures", "agents", "enforcing", "obeying")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    ENFORCING_FIELD_NUMBER: _ClassVar[int]
    OBEYING_FIELD_NUMBER: _ClassVar[int]
    id: BreakerId
    state: State
    since: float
    until: float
    who: str
    why: str
    trace_id: str
    calls: int
    failures: int
    agents: int
    enforcing: int
    obeying: int
    def __init__(self, id: _Optional[_Union[BreakerId, _Mapping]] = ..., state: _Optional[_Union[State, str]] = ..., since: _Optional[float] = ..., until: _Optional[float] = ..., who: _Optional[str] = ..., why: _Optional[str] = ..., trace_id: _Optional[str] = ..., calls: _Optional[int] = ..., failures: _Optional[int] = ..., agents: _Optional[int] = ..., enforcing: _Optional[int] = ..., obeying: _Optional[int] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("id", "time", "previous", "state", "who", "why", "trace_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    id: BreakerId
    time: float
    previous: State
    state: State
    who: str
    why: str
    trace_id: str
    def __init__(self, id: _Optional[_Union[BreakerId, _Mapping]] = ..., time: _Optional[float] = ..., previous: _Optional[_Union[State, str]] = ..., state: _Optional[_Union[State, str]] = ..., who: _Optional[str] = ..., why: _Optional[str] = ..., trace_id: _Optional[str] = ...) -> None: ...

class ChangeRequest(_message.Message):
    __slots__ = ("id", "who", "why", "expires_in", "anyway")
    ID_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_IN_FIELD_NUMBER: _ClassVar[int]
    ANYWAY_FIELD_NUMBER: _ClassVar[int]
    id: BreakerId
    who: str
    why: str
    expires_in: float
    anyway: bool
    def __init__(self, id: _Optional[_Union[BreakerId, _Mapping]] = ..., who: _Optional[str] = ..., why: _Optional[str] = ..., expires_in: _Optional[float] = ..., anyway: bool = ...) -> None: ...

class ChangeResponse(_message.Message):
    __slots__ = ("breakers",)
    BREAKERS_FIELD_NUMBER: _ClassVar[int]
    breakers: _containers.RepeatedCompositeFieldContainer[Breaker]
    def __init__(self, breakers: _Optional[_Iterable[_Union[Breaker, _Mapping]]] = ...) -> None: ...

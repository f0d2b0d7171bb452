"""Settings: flags, then LOOPWATCH_* variables, then loopwatch.yaml, then defaults. Callers do the file reading."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Final, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.rules import Limits, OnOpen, Rules, ToolRule, names_in
from loopwatch_core.vocabulary import Reason

PREFIX: Final = "LOOPWATCH_"
CONFIG_VARIABLE: Final = "LOOPWATCH_CONFIG"
DEFAULT_CONFIG: Final = "loopwatch.yaml"

_Count = Annotated[int, Meta(ge=1)]
_Share = Annotated[float, Meta(gt=0, le=1)]
_Seconds = Annotated[float, Meta(ge=0, le=10**9)]
_Period = Annotated[float, Meta(gt=0, le=10**9)]
_Bytes = Annotated[int, Meta(ge=1, title="bytes")]


class Settings(Struct, frozen=True, kw_only=True):
    # The rules, on both sides.
    tools: dict[str, ToolRule] = {}
    routes: dict[str, Annotated[str, Meta(min_length=1)]] = {}
    require_confirmation: bool = False
    expected_guardrails: tuple[str, ...] = ()

    # Run breakers and budgets, on both sides.
    trip_after_failures: Annotated[int, Meta(ge=2, le=100)] = 3
    trip_after_repeats: Annotated[int, Meta(ge=2, le=100)] = 5
    trip_on_any_failures: bool = False
    max_blocked_calls: _Count = 3
    max_turns: _Count | None = None
    max_tokens: _Count | None = None
    max_feedback_share: _Share | None = None

    # What the agent does about them. None follows `mode`.
    mode: Literal["observe", "enforce"] = "observe"
    block: bool | None = None
    rewrite_silent: bool | None = None
    pin_failures: bool = False
    on_open: OnOpen = "result"
    end_message: str | None = None
    obey_forced_open: bool = False

    # The agent.
    endpoint: str | None = None
    control_endpoint: str | None = None  # None follows `endpoint`
    fingerprint_key: str | None = None
    watch: dict[str, str] = {}  # `module:qualname`, and its kind
    quarantine_content: bool = False

    # Access.
    token: str | None = None
    admin_token: str | None = None
    insecure: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    # The processor.
    grpc: str = "localhost:4317"
    http: str = "localhost:4318"
    web: str = "localhost:9464"
    data: str = "loopwatch-data"
    settle: _Seconds = 15.0
    warmup: _Seconds = 60.0
    run_timeout: _Seconds = 600.0
    drain: bool = False
    open_memory: _Bytes = 256 * 1024**2
    max_open_spans: _Count = 300_000
    max_label_values: _Count = 200
    journal_size: _Bytes = 1024**3
    forward: str | None = None
    forward_protocol: Literal["grpc", "http"] | None = None
    forward_headers: dict[str, str] = {}
    forward_ca: str | None = None
    forward_cert: str | None = None
    forward_key: str | None = None
    forward_backlog: _Bytes | None = None
    forward_when_full: Literal["drop", "push_back"] = "drop"
    mark_silent_errors: bool = False

    # The store and its page.
    database_url: str | None = None
    retention: _Period = 30 * 86400.0
    store_size: _Bytes = 5 * 1024**3
    trace_url: str | None = None

    # Fleet breakers.
    fleet_window: _Period = 300.0
    fleet_min_runs: _Count = 3
    fleet_min_calls: _Count = 10
    fleet_failure_rate: _Share = 0.5
    fleet_failures_running: _Count = 5
    fleet_open_time: _Period = 30.0
    fleet_max_open_time: _Period = 600.0
    fleet_probes: _Count = 1
    fleet_probe_timeout: _Period = 30.0
    fleet_reasons: tuple[Reason, ...] = ()
    shared_credentials: bool = False

    # Closing the loop.
    implicit_feedback: Literal["off", "repeats", "any"] = "repeats"
    implicit_window: _Period = 30.0
    llm_url: str | None = None
    llm_model: str | None = None
    llm_key: str | None = None
    golden_set: str | None = None
    embeddings_model: str | None = None
    admit_repeats: _Count = 3
    admit_max_age: _Period = 7 * 86400.0
    project: str | None = None
    lesson_half_life: _Period = 14 * 86400.0
    canary_share: _Share = 0.2
    canary_time: _Period = 86400.0
    policy_expiry: _Period = 30 * 86400.0
    pass_rate_evaluation: str | None = None
    pass_rate_floor: _Share = 0.8

    @property
    def rules(self) -> Rules:
        """What a tool's own rule leaves open, it takes from the setting of the same name."""
        enforces = self.mode == "enforce"
        shared: dict[str, Any] = {name: getattr(self, name) for name in _FOR_EVERY_TOOL}
        shared |= {name: enforces for name in ("block", "rewrite_silent") if shared[name] is None}
        tools = {
            tool: replace(rule, **{name: value for name, value in shared.items() if getattr(rule, name) is None})
            for tool, rule in self.tools.items()
        }
        limits = Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})
        expected = frozenset(self.expected_guardrails)
        implicit: dict[str, Any] = {
            "implicit_feedback": self.implicit_feedback,
            "implicit_window": self.implicit_window,
        }
        return Rules(
            tools=tools, routes=self.routes, default=ToolRule(**shared), limits=limits, expected=expected, **implicit
        )


def _of_type(*types: object) -> frozenset[str]:
    fields = get_type_hints(Settings, include_extras=True)
    return frozenset(name for name, declared in fields.items() if declared in types)


_FIELDS: Final = Settings.__struct_fields__
_FOR_EVERY_TOOL: Final = tuple(name for name in ToolRule.__struct_fields__ if name in _FIELDS)
_SWITCHES: Final = _of_type(bool, bool | None)
_LISTS: Final = _of_type(tuple[str, ...], tuple[Reason, ...])
_TEXTS: Final = _of_type(str, str | None)
_PAIRS: Final = ("routes", "forward_headers")
_SECONDS: Final = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES: Final = {"": 1, "k": 1024, "m": 1024**2, "g": 1024**3, "t": 1024**4}
_SWITCH: Final = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_DURATION: Final = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|h|d|w|)")
_SIZE: Final = re.compile(r"(\d+\.?\d*) ?([kmgt]?)(?:i?b)?")


def resolve(
    flags: Mapping[str, object],
    environ: Mapping[str, str],
    config: tuple[str, bytes] | None,
    complain: Callable[[str], None],
) -> Settings:
    """`config` is a file's name and content. A bad setting goes to `complain`, and is left out if that returns."""
    given = [
        *(_from_config(*config, complain) if config else ()),
        *_from_environment(environ, complain),
        *((name, value, "--" + name.replace("_", "-")) for name, value in flags.items() if value is not None),
    ]
    values = {}
    for name, value, origin in given:
        try:
            values[name] = _convert(name, value, lambda message, origin=origin: complain(f"{origin}: {message}"))  # type: ignore[misc]
        except ValueError as error:
            complain(f"{origin}: {error}")
    return Settings(**values)


def refuse(message: str) -> None:
    """The `complain` of commands. Inside an agent a bad setting is only a warning."""
    raise UsageError(message)


def _from_config(path: str, content: bytes, complain: Callable[[str], None]) -> list[tuple[str, object, str]]:
    import yaml  # only now, to keep the start of an agent with no file quick

    try:
        document = yaml.safe_load(content)
    except (yaml.YAMLError, RecursionError) as error:
        complain(f"{path} is not valid YAML{_fault_in(error)}")
        return []
    if document is not None and not isinstance(document, dict):
        complain(f"{path} must hold `key: value` lines, such as `settle: 15s`")
        return []
    given: list[tuple[str, object, str]] = []
    for key, value in (document or {}).items():
        name = str(key).replace("-", "_")
        if name not in _FIELDS:
            complain(f"{path}: {_unknown(str(key), _FIELDS)}")
        elif value is not None:
            given.append((name, value, f"{path}: {key}"))
    return given


def _fault_in(error: Exception) -> str:
    """Without the text that PyYAML quotes, which may be a token."""
    mark = getattr(error, "problem_mark", None)
    if "end of stream" in str(getattr(error, "problem", "")):  # what was left open is where the fault is
        mark = getattr(error, "context_mark", None) or mark
    problem = re.sub(r" '.{2,}'", "", getattr(error, "problem", None) or getattr(error, "reason", None) or "")
    return (f" at line {mark.line + 1}, column {mark.column + 1}" if mark else "") + (problem and f": {problem}")


def _from_environment(environ: Mapping[str, str], complain: Callable[[str], None]) -> list[tuple[str, object, str]]:
    known = {PREFIX + name.upper(): name for name in _FIELDS}
    given: list[tuple[str, object, str]] = []
    for variable, value in environ.items():
        if not variable.startswith(PREFIX) or variable == CONFIG_VARIABLE or not value.strip():
            continue
        if variable in known:
            given.append((known[variable], value.strip(), variable))
        # Kubernetes sets such variables for every Service whose name starts with loopwatch.
        elif not re.search(r"_SERVICE_(?:HOST|PORT)|_PORT(?:_\d+_(?:TCP|UDP)|$)", variable):
            complain(_unknown(variable, (*known, CONFIG_VARIABLE)))
    return given


def _unknown(key: str, known: tuple[str, ...]) -> str:
    shared = len(PREFIX) if key.startswith(PREFIX) else 0
    nearest = difflib.get_close_matches(key[shared:].lower(), [name[shared:].lower() for name in known], 1, 0.5)
    if not nearest:
        return f"unknown setting {key}; the settings are {', '.join(known)}"
    return f"unknown setting {key}; did you mean {PREFIX + nearest[0].upper() if shared else nearest[0]}?"


def _convert(name: str, value: Any, complain: Callable[[str], None]) -> Any:
    if name in _MEASURED:
        value = _MEASURED[name](value)
    elif name in _PAIRS and not isinstance(value, dict):
        value = _pairs(value if isinstance(value, list) else str(value).split(","))
    elif name == "watch" and not isinstance(value, dict):  # the agent checks each entry, and keeps the good ones
        entries = (str(entry).partition("=") for entry in (value if isinstance(value, list) else str(value).split(",")))
        value = {target.strip(): kind.strip() for target, _, kind in entries if target.strip()}
    elif name == "tools":
        value = _tool_rules(msgspec.json.decode(value) if isinstance(value, str) else value, complain)
    try:
        return getattr(msgspec.convert({name: _respelled(name, value)}, Settings, strict=False), name)
    except msgspec.ValidationError as error:
        raise ValueError(_explained(error, Settings).replace(f" - at `{name}`", "")) from error


def _respelled(name: str, value: Any) -> Any:
    """As people write it, for all tools or for one."""
    if name in _SWITCHES:
        return _SWITCH.get(str(value).lower(), value)
    if name in _LISTS and isinstance(value, str):
        return names_in(value)
    if name in _TEXTS and type(value) is int:
        return str(value)
    if name in ("mode", "on_open", "forward_when_full", "implicit_feedback") and isinstance(value, str):
        return value.lower()
    return "off" if name == "implicit_feedback" and value is False else value  # as YAML reads `off`


def _explained(error: msgspec.ValidationError, struct: type[Struct]) -> str:
    message = str(error).replace("`$.", "`")
    field = re.fullmatch(r"(?s)Invalid enum value (.*) - at `(\w+)[^`]*`", message)
    if field is None:
        return message
    return f"{field[1]} is not one of {', '.join(_words_of(get_type_hints(struct)[field[2]]))} - at `{field[2]}`"


def _words_of(declared: object) -> list[str]:
    return (
        [declared] if isinstance(declared, str) else [word for part in get_args(declared) for word in _words_of(part)]
    )


def seconds(duration: object) -> float:
    """Raises ValueError."""
    return _measure(duration, _DURATION, _SECONDS, "a duration such as 500ms, 15s or 10m")


def _size(size: object) -> int:
    return int(_measure(size, _SIZE, _BYTES, "a size such as 512MB or 2GB"))


def _share(share: object) -> float:
    written = str(share).strip().replace(",", ".")
    try:
        number = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        number = 0.0
    if not 0 < number <= 1:
        raise ValueError(f"{share!r} is not a share above 0 and up to 1, such as 0.8 or 80%")
    return number


_MEASURED: Final[dict[str, Callable[[object], float]]] = {
    **dict.fromkeys(_of_type(_Seconds, _Period), seconds),
    **dict.fromkeys(_of_type(_Bytes, _Bytes | None), _size),
    **dict.fromkeys(_of_type(_Share, _Share | None), _share),
}


def _measure(value: object, pattern: re.Pattern[str], units: Mapping[str, float], wanted: str) -> float:
    amount = pattern.fullmatch(str(value).strip().lower())
    if amount is None:
        raise ValueError(f"{value!r} is not {wanted}")
    return float(amount[1]) * units[amount[2]]


def _pairs(items: list[Any]) -> dict[str, str]:
    pairs = [str(item).partition("=") for item in items if str(item).strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise ValueError("expected NAME=VALUE pairs, separated by commas")  # not echoed: it may be a secret
    return {name.strip(): value.strip() for name, _, value in pairs}


def _tool_rules(tools: object, complain: Callable[[str], None]) -> dict[str, Any]:
    if not isinstance(tools, dict):
        raise ValueError("expected each tool's name, with its settings below it")
    rules = {}
    for tool, rule in tools.items():
        if not isinstance(rule, dict | None):
            raise ValueError(f"{tool}: expected settings such as `none_is: ok`")
        fields = {str(key).replace("-", "_"): value for key, value in (rule or {}).items()}
        fields = {key: _respelled(key, value) for key, value in fields.items()}
        for key in fields.keys() - ToolRule.__struct_fields__:
            complain(f"{tool}: {_unknown(key, ToolRule.__struct_fields__)}")
        try:
            msgspec.convert(fields, ToolRule, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{tool}: {_explained(error, ToolRule)}") from error
        rules[str(tool)] = fields
    return rules

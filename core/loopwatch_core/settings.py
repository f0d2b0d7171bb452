"""Settings: flags, then LOOPWATCH_* variables, then loopwatch.yaml, then defaults. Callers do the file reading."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.rules import Rules, ToolRule

PREFIX: Final = "LOOPWATCH_"
CONFIG_VARIABLE: Final = "LOOPWATCH_CONFIG"
DEFAULT_CONFIG: Final = "loopwatch.yaml"

_Count = Annotated[int, Meta(ge=1)]
_Seconds = Annotated[float, Meta(ge=0, le=10**9)]


class Settings(Struct, frozen=True, kw_only=True):
    # The rules, on both sides.
    tools: dict[str, ToolRule] = {}
    routes: dict[str, Annotated[str, Meta(min_length=1)]] = {}
    require_confirmation: bool = False

    # The agent.
    endpoint: str | None = None
    fingerprint_key: str | None = None
    watch: dict[str, str] = {}  # `module:qualname`, and its kind

    # The processor.
    grpc: str = "localhost:4317"
    http: str = "localhost:4318"
    web: str = "localhost:9464"
    data: str = "loopwatch-data"
    settle: _Seconds = 15.0
    warmup: _Seconds = 60.0
    run_timeout: _Seconds = 600.0
    max_open_spans: _Count = 300_000
    max_label_values: _Count = 200
    journal_size: _Count = 1024**3
    forward: str | None = None
    forward_protocol: Literal["grpc", "http"] | None = None
    forward_headers: dict[str, str] = {}
    forward_ca: str | None = None
    forward_cert: str | None = None
    forward_key: str | None = None
    mark_silent_errors: bool = False

    @property
    def rules(self) -> Rules:
        if not self.require_confirmation:
            return Rules(tools=self.tools, routes=self.routes)
        tools = {
            name: replace(rule, require_confirmation=rule.require_confirmation is not False)
            for name, rule in self.tools.items()
        }
        return Rules(tools=tools, routes=self.routes, default=ToolRule(require_confirmation=True))


_FIELDS: Final = Settings.__struct_fields__
_DURATIONS: Final = ("settle", "warmup", "run_timeout")
_PAIRS: Final = ("routes", "forward_headers")
_SECONDS: Final = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES: Final = {"": 1, "k": 1024, "m": 1024**2, "g": 1024**3, "t": 1024**4}
_SWITCH: Final = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_DURATION: Final = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|h|d|)")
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
        complain(f"{path} is not valid YAML: {' '.join(str(error).split())}".replace('in "<byte string>", ', "at "))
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
    if name in _DURATIONS:
        value = _measure(value, _DURATION, _SECONDS, "a duration such as 500ms, 15s or 10m")
    elif name == "journal_size":
        value = int(_measure(value, _SIZE, _BYTES, "a size such as 512MB or 2GB"))
    elif name in _PAIRS and not isinstance(value, dict):
        value = _pairs(value if isinstance(value, list) else str(value).split(","))
    elif name == "watch" and not isinstance(value, dict):  # the agent checks each entry, and keeps the good ones
        entries = (str(entry).partition("=") for entry in (value if isinstance(value, list) else str(value).split(",")))
        value = {target.strip(): kind.strip() for target, _, kind in entries if target.strip()}
    elif name == "tools":
        value = _tool_rules(msgspec.json.decode(value) if isinstance(value, str) else value, complain)
    elif name in ("mark_silent_errors", "require_confirmation"):
        value = _SWITCH.get(str(value).lower(), value)
    elif name in ("grpc", "http", "web", "fingerprint_key") and type(value) is int:
        value = str(value)
    try:
        return getattr(msgspec.convert({name: value}, Settings, strict=False), name)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace(f" - at `$.{name}`", "").replace("`$.", "`")) from error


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
        for key in fields.keys() - ToolRule.__struct_fields__:
            complain(f"{tool}: {_unknown(key, ToolRule.__struct_fields__)}")
        try:
            msgspec.convert(fields, ToolRule, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{tool}: {str(error).replace('`$.', '`')}") from error
        rules[str(tool)] = fields
    return rules

"""Reads one setting's value as people write it, or says what is wrong with it."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Final, get_args, get_type_hints

import msgspec
from msgspec import Struct

from loopwatch_core.config.schema import Bytes, Period, Seconds, Settings, Share
from loopwatch_core.config.tool_rules import ToolRule, names_in
from loopwatch_core.errors import did_you_mean
from loopwatch_core.text.patterns import searcher
from loopwatch_core.vocabulary import Reason

_TYPES: Final = get_type_hints(Settings, include_extras=True)


def _of_type(*types: object) -> frozenset[str]:
    return frozenset(name for name, declared in _TYPES.items() if declared in types)


_SWITCHES: Final = _of_type(bool, bool | None)
_LISTS: Final = _of_type(tuple[str, ...], tuple[Reason, ...])
_TEXTS: Final = _of_type(str, str | None)
_PAIRS: Final = ("routes", "forward_headers")
_SECONDS: Final = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES: Final = {"": 1, "k": 1024, "m": 1024**2, "g": 1024**3, "t": 1024**4}
_SWITCH: Final = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_DURATION: Final = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(ms|s|m|h|d|w|)")
_SIZE: Final = re.compile(r"(\d+(?:\.\d*)?) ?([kmgt]?)(?:i?b)?")


def unknown(key: str, known: tuple[str, ...], prefix: str = "") -> str:
    """The message for a setting that does not exist. A variable's `prefix` does not count towards a likeness."""
    hint = did_you_mean(key[len(prefix) :], [name[len(prefix) :] for name in known], cutoff=0.5)
    return f"unknown setting {key}; " + (
        hint.replace("mean ", f"mean {prefix}") or f"the settings are {', '.join(known)}"
    )


def convert(name: str, value: Any, complain: Callable[[str], None]) -> Any:
    if name in _MEASURED:
        value = _MEASURED[name](value)
    elif name in _PAIRS and not isinstance(value, dict):
        value = _pairs(value if isinstance(value, list) else str(value).split(","))
    elif name == "watch" and not isinstance(value, dict):  # the agent checks each entry, and keeps the good ones
        entries = (str(entry).partition("=") for entry in (value if isinstance(value, list) else str(value).split(",")))
        value = {target.strip(): kind.strip() for target, _, kind in entries if target.strip()}
    elif name == "mask":
        value = _patterns(value)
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
    field = re.fullmatch(r"(?s)Invalid enum value (.*) - at `(\w+)\b[^`]*`", message)
    if field is None:
        return message
    return f"{field[1]} is not one of {', '.join(_words_of(get_type_hints(struct)[field[2]]))} - at `{field[2]}`"


def _words_of(declared: object) -> list[str]:
    return (
        [declared] if isinstance(declared, str) else [word for part in get_args(declared) for word in _words_of(part)]
    )


def seconds(duration: object) -> float:
    """A duration in seconds, from text such as `500ms` or `10m`. Raises ValueError."""
    return _measure(duration, _DURATION, _SECONDS, "a duration such as 500ms, 15s or 10m")


def _size(size: object) -> int:
    return int(_measure(size, _SIZE, _BYTES, "a size such as 512MB or 2GB"))


def share(value: object, bare_percent: bool = False) -> float:
    """A share, from `0.2` or `20%`, and with `bare_percent` from `20` too. Raises ValueError."""
    written = str(value).strip().replace(",", ".")
    try:
        number = float(written.removesuffix("%"))
    except ValueError:
        number = 0.0
    if written.endswith("%") or (bare_percent and number > 1):
        number /= 100
    elif bare_percent and number == 1:
        raise ValueError(f"{value!r} could be 1% or all: write it with a %")
    if not 0 < number <= 1:
        raise ValueError(f"{value!r} is not a share above 0 and up to 1, such as 0.8 or 80%")
    return number


_MEASURED: Final[dict[str, Callable[[object], float]]] = {
    **dict.fromkeys(_of_type(Seconds, Period), seconds),
    **dict.fromkeys(_of_type(Bytes, Bytes | None), _size),
    **dict.fromkeys(_of_type(Share, Share | None), share),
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


def _patterns(given: object) -> list[str]:
    """One on each line, since a regular expression may hold commas."""
    listed = given if isinstance(given, list) else given.splitlines() if isinstance(given, str) else [given]
    if not all(type(each) in (str, int) for each in listed):
        raise ValueError("expected a list of regular expressions, each in single quotes")
    found = [pattern for each in listed if (pattern := str(each).strip())]
    for pattern in found:
        searcher(pattern)
    return found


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
            complain(f"{tool}: {unknown(key, ToolRule.__struct_fields__)}")
        try:
            msgspec.convert(fields, ToolRule, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{tool}: {_explained(error, ToolRule)}") from error
        rules[str(tool)] = fields
    return rules

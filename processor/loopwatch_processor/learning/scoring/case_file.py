"""Reads a case file in YAML, JSON or JSON Lines, checks what the user typed, and makes cases of it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.documents import (
    LocatedMapping,
    TextLoader,
    json_values,
    read_text,
    unknown_field,
    yaml_documents,
)
from loopwatch_processor.learning.scoring.cases import Case, ExpectedCall

VERSION: Final = 1

Entry = tuple[str, Any]  # where it stands, and its data

# YAML 1.1 reads NO as false, 007 as 7, 12:30 as 750 and 1.10 as 1.1. Here all that would not read back stays text.
_SCALARS: Final = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "null": "~|null|",
    "int": "0|-?[1-9][0-9]{0,99}",
    "float": r"-?(?:0|[1-9][0-9]{0,7})\.[0-9]{0,3}[1-9]",
    "merge": "<<",
}


class _Loader(TextLoader):
    yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALARS.items()]
    }


def read_entries(path: str) -> list[Entry]:
    text = read_text(path)
    if re.match(r'\s*(?:\[\s*)?\{\s*"', text):
        decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_refuse)
        documents = list(json_values(text, path, decoder))
    else:
        documents = [(path, document) for document in yaml_documents(text, path, _Loader)]
    return [entry for place, document in documents for entry in _entries(path, place, document)]


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a value that a call can have")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"`{Counter(key for key, _ in pairs).most_common(1)[0][0]}` is given twice")
    return mapping


def _entries(path: str, place: str, document: Any) -> Iterator[Entry]:
    """A document is a header with or without cases, a list of cases, or one case."""
    if isinstance(document, dict) and "case" not in document and document.keys() & {"version", "cases"}:
        if str(version := document.get("version", VERSION)) not in (f"{VERSION}", f"{VERSION}.0"):
            raise UsageError(f"{path} has version {str(version)[:20]}, and this loopwatch reads version {VERSION}.")
        if others := sorted(document.keys() - {"version", "cases"}):
            raise UsageError(f"{place}: `{others[0][:40]}` is unknown. The top has only `version` and `cases`.")
        document = document.get("cases") or []
        if not isinstance(document, list):
            raise UsageError(f"{place}: `cases` must be a list, in which each case starts with `- case: NAME`.")
    if not isinstance(document, list):
        yield place, document
        return
    for number, entry in enumerate(document, 1):
        where = f"{path}, line {entry.line}" if isinstance(entry, LocatedMapping) else f"{path}, entry {number}"
        is_header = isinstance(entry, dict) and entry.keys() == {"version"}
        yield from _entries(path, where, entry) if is_header else [(where, entry)]


_FLAGS: Final = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)

Readers = Mapping[str, Callable[[Any], Any]]


def read_cases(path: str) -> list[Case]:
    cases: dict[str, Case] = {}
    for place, entry in read_entries(path):
        try:
            fields = _fields(entry, _CASE, "case")
        except ValueError as error:
            raise UsageError(f"{place}: {error}" + "." * (str(error)[-1] not in ".?")) from error
        fields.pop("description", None)
        case = Case(name=fields.pop("case"), **fields)
        if case.conversation and case.trace_id:
            raise UsageError(f"{place}: give `conversation` or `trace_id`, not both.")
        if cases.setdefault(case.name, case) is not case:
            raise UsageError(f"{place}: there is already a case named {case.name[:60]!r}.")
    if not cases:
        raise UsageError(f"{path} has no cases.")
    return list(cases.values())


def _fields(entry: Any, readers: Readers, required: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ValueError(f"expected fields such as `{required}: NAME`, and found {str(entry)[:40]!r}")
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        name = re.sub(r"[ -]", "_", key.strip().lower())
        if name not in readers:
            raise ValueError(unknown_field(key, readers))
        if name in fields:
            raise ValueError(f"`{name}` is given twice")
        if value is None and name == "calls":
            raise ValueError("`calls` is empty. Write `calls: []` to expect none, or leave it out to allow any")
        try:
            if value is not None and value != "":
                fields[name] = readers[name](value)
        except ValueError as error:
            raise ValueError(f"`{name}`: {error}") from error
    if not fields.get(required):
        raise ValueError(f"`{required}` is missing")
    return fields


def _text(value: Any) -> str:
    if not isinstance(value, (str, int, float)):
        raise ValueError("expected text or a number. Put text that holds `: ` in quotes")
    return (str(value).lower() if isinstance(value, bool) else str(value)).strip().encode(errors="replace").decode()


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, value if isinstance(value, list) else [value])))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(name.strip() for text in _texts(value) for name in text.split(",") if name.strip())


def _flag(value: Any) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError(f"expected true or false, and found {str(value)[:40]!r}")
    return flag


def _trace_id(value: Any) -> str:
    digits = _text(value).lower().removeprefix("0x").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{16,32}", digits):
        raise ValueError(f"expected 32 hexadecimal digits, and found {digits[:40]!r}")
    return digits.zfill(32)


def _timeout(value: Any) -> float:
    if not (limit := float(seconds(value))) > 0:
        raise ValueError("expected a time above 0, such as 30s")
    return limit


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and value.lstrip().startswith("{"):  # as model APIs write them
        value = json.loads(value)
    if not isinstance(value, dict):
        raise ValueError("expected names with values, such as {city: Oslo}. Names alone go under `required`")
    for name, item in value.items():
        if item is None and ":" in name:
            raise ValueError(f"{name[:40]!r} needs a space after the colon")
    return dict(value)


def _calls(value: Any) -> tuple[ExpectedCall, ...]:
    calls = []
    for number, entry in enumerate(_names(value) if isinstance(value, str) else _listed(value), 1):
        try:
            calls.append(ExpectedCall(**_fields({"tool": entry} if isinstance(entry, str) else entry, _CALL, "tool")))
        except ValueError as error:
            raise ValueError(f"call {number}: {error}") from error
    return tuple(calls)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


_CALL: Final[Readers] = {"tool": _text, "arguments": _arguments, "required": _names, "may_fail": _flag}
_CASE: Final[Readers] = {
    "case": _text,
    "description": str,
    "input": _text,
    "calls": _calls,
    "ordered": _flag,
    "allowed": _names,
    "answer_contains": _texts,
    "timeout": _timeout,
    "golden": _flag,
    "blind": _flag,
    "difficulty": lambda value: _text(value).lower(),
    "conversation": _text,
    "trace_id": _trace_id,
}

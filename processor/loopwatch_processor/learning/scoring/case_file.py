"""Reads a case file in YAML, JSON or JSON Lines, checks what the user typed, and makes cases of it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Final

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.text.excerpts import encodable
from loopwatch_processor.learning.documents import (
    LocatedMapping,
    TextLoader,
    json_values,
    read_text,
    unknown_field,
    yaml_documents,
)
from loopwatch_processor.learning.scoring.cases import Case, ExpectedCall, FindingAt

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


class _CaseLoader(TextLoader):
    yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALARS.items()]
    }


def read_entries(path: str) -> list[Entry]:
    text = read_text(path)
    if re.match(r'\s*(?:\[\s*)?\{\s*"', text):
        decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_refuse)
        documents = list(json_values(text, path, decoder))
    else:
        documents = [(path, document) for document in yaml_documents(text, path, _CaseLoader)]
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
    return _cases(path, read_entries(path))


def read_conversation(path: str) -> Case:
    """One case with `messages`. A bare list of messages, or a request to a model, is a case named after its file."""
    entries, name = read_entries(path), "conversation" if path == "-" else Path(path).stem
    if entries and all(_is_message(entry) for _, entry in entries):
        entries = [(path, {"case": name, "messages": [entry for _, entry in entries]})]
    elif len(entries) == 1 and isinstance(given := entries[0][1], dict) and "messages" in given and "case" not in given:
        # The rest of a request, such as its `system` or its `tools`, is context that may matter.
        context = given.get("context") or {key: value for key, value in given.items() if key != "messages"}
        entries = [(path, {"case": name, "messages": given["messages"], "context": context or None})]
    case, *others = _cases(path, entries)
    if others or not case.messages:
        raise UsageError(f"{path} must hold one conversation: a list of messages, or one case with `messages`.")
    return case


def as_case_file(case: Case, description: str) -> str:
    """The text of a case that the minimizer made. It is JSON, in which every value reads back as it was."""
    fields = {
        "case": case.name,
        "description": description,
        "no_findings": list(map(str, case.no_findings)),
        "repeat": case.repeat,
        **{name: value for name in ("golden", "timeout") if (value := getattr(case, name))},
        "messages": case.messages,
        **({} if case.context is None else {"context": case.context}),
    }
    return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"


def _cases(path: str, entries: list[Entry]) -> list[Case]:
    cases: dict[str, Case] = {}
    for place, entry in entries:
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
    return encodable(str(value).lower() if isinstance(value, bool) else str(value)).strip()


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


def read_findings(value: Any) -> tuple[FindingAt, ...]:
    findings = []
    for name in _names(value):
        code, _, step = (part.strip() for part in name.partition(":"))
        if code.upper() not in CATALOGUE:
            raise ValueError(f"expected a code such as FDB-009 or FDB-009:get_order, and found {name[:40]!r}")
        findings.append(FindingAt(code.upper(), step))
    return tuple(findings)


def _is_message(entry: Any) -> bool:
    return isinstance(entry, dict) and "case" not in entry and bool(entry.keys() & {"role", "type"})


def _messages(value: Any) -> tuple[dict[str, Any], ...]:
    messages = tuple({"role": "user", "content": each} if isinstance(each, str) else each for each in _listed(value))
    for number, message in enumerate(messages, 1):
        if not _is_message(message):
            raise ValueError(f"message {number}: expected a user's words, or fields such as `role` and `content`")
    return messages


def _repeat(value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,2}", _text(value)):
        raise ValueError("expected a whole number from 1 to 999")
    return int(value)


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
    "no_findings": read_findings,
    "messages": _messages,
    "context": lambda value: value if isinstance(value, dict) else _listed(value),
    "repeat": _repeat,
}

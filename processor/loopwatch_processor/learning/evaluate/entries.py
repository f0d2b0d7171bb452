"""The entries of a case file, whether it is YAML, JSON or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.documents import LocatedMapping, TextLoader, json_values, read_text, yaml_documents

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

"""The text and syntax of the files that users write: cases, golden sets and results. A fault is a UsageError."""

import json
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Final

import yaml

from loopwatch_core.config.safe_yaml import BoundedLoader
from loopwatch_core.errors import UsageError, did_you_mean
from loopwatch_processor.common.wording import file_name

_WORKBOOKS: Final = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_VALUE_START: Final = re.compile(r"[^\s\ufeff]")  # files that were joined have a byte order mark each


class LocatedMapping(dict[str, Any]):
    line = 0


class TextLoader(BoundedLoader):
    """A YAML loader for files that users type.

    Every value stays as it was typed, so that version 1.10 is not 1.1. No key may stand twice.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def located_mapping(self, node: yaml.MappingNode) -> LocatedMapping:
        seen = set()
        for key, _ in node.value:
            if (name := self.key_of(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{name[:40]}` is given twice", problem_mark=key.start_mark)
            seen.add(name)
        given = self.construct_mapping(node, deep=True)
        mapping = LocatedMapping({self.key_of(key): value for key, value in given.items()})
        mapping.line = node.start_mark.line + 1
        return mapping

    def key_of(self, typed: object) -> str:
        return str(typed)


TextLoader.add_constructor("tag:yaml.org,2002:map", TextLoader.located_mapping)


def read_text(path: str, from_spreadsheet: bool = False) -> str:
    """The text of a file, or of standard input for `-`.

    It is UTF-8, 16 or 32, or else, from a spreadsheet, what Excel calls plain "CSV".
    """
    name = file_name(path)
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
    if content.startswith(_WORKBOOKS):
        raise UsageError(f"{name} is a workbook or an archive." + " Save the sheet as CSV." * from_spreadsheet)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        if from_spreadsheet:
            return content.decode("cp1252", "backslashreplace")
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error


def json_values(text: str, name: str, decoder: json.JSONDecoder) -> Iterator[tuple[str, Any]]:
    """Each value of a JSON or JSON Lines file, after the place where it starts."""
    at, counted, line = 0, 0, 1
    while start := _VALUE_START.search(text, at):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        place = f"{name}, line {line}"
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise UsageError(f"{place} is not valid JSON: {error.msg.removesuffix(' at')} at {where}.") from error
        except RecursionError:
            raise UsageError(f"{place} is nested too deeply.") from None
        except ValueError as error:
            raise UsageError(f"{place}: {str(error).partition(';')[0]}.") from error
        yield place, value


def yaml_documents(text: str, name: str, loader: type[TextLoader]) -> list[Any]:
    """The documents of a YAML file, without the empty ones."""
    try:
        return [document for document in yaml.load_all(text, loader) if document not in (None, "")]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if r"'\t'" in str(error.problem) else ""
        raise UsageError(f"{name}{line} is not valid YAML: {error.problem}.{hint}") from error
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{name} is not valid YAML: {str(error).splitlines()[0]}.") from error


def unknown_field(typed: str, known: Collection[str]) -> str:
    hint = did_you_mean(typed[:40], known, quote="`") or f"the fields are {', '.join(known)}."
    return f"`{typed[:40]}` is unknown; {hint}"

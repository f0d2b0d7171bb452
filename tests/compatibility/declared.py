"""The part of the public surface that the code declares. What is optional has a line of its own, so it can be added."""

import argparse
import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path
from typing import get_args

import msgspec
from google.protobuf import descriptor_pb2

import loopwatch
from loopwatch_core import attributes, vocabulary
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.cli import build_parser
from loopwatch_processor.common.evaluations import SOURCES
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.tools.drill.fixture import Drill
from loopwatch_processor.web.app import all_routes
from loopwatch_proto import control_pb2

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # which pytest needs too

_ROOT = Path(__file__).parents[2]
_OUR_OWN_EXTRAS = {"test", "lint", "fuzz"}
_PROTOCOLS = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def sections():
    found = {
        "python": _python(),
        "packaging": _packaging(),
        "commands": _command(build_parser()),
        "settings": [*_settings(Settings), *_settings(ToolRule, "tools.NAME.")],
        "metrics": _metrics(),
        "span attributes and names": (
            value for name, value in vars(attributes).items() if name.isupper() and isinstance(value, str)
        ),
        "vocabulary": _vocabulary(),
        "findings": (f"{each.code} {each.name} ({each.severity})" for each in CATALOGUE.values()),
        "routes": _routes(),
        "prometheus rules": _rules(),
        "control service": _control(),
    }
    return {name: set(lines) for name, lines in found.items()}


def _python():
    for name in loopwatch.__all__:
        yield from _export(f"loopwatch.{name}", getattr(loopwatch, name))
    yield from _export("fixture loopwatch_drill", Drill)
    yield from _signature("fixture loopwatch_drill", Drill)


def _export(name, value):
    if inspect.isclass(value):
        bases = [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]
        yield f"{name}: a subclass of {bases[0]}"
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        yield from (f"{name}.{field.name}" for field in fields)
        for member, its in vars(value).items():
            if inspect.isfunction(its) and not member.startswith("_"):
                yield from _signature(f"{name}.{member}", its)
            elif member in _PROTOCOLS or not member.startswith("_"):
                yield f"{name}.{member}"
    elif callable(value):
        yield from _signature(name, value)
    else:
        yield f"{name}: {type(value).__name__}"


def _signature(name, function):
    """Without annotations, which each Python prints in its own way."""
    signature = inspect.signature(function)
    given = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    required = [each for each in given if each.default is each.empty]
    yield f"{name}{inspect.Signature(required)}"
    for place, each in enumerate(given, 1):
        if each not in required:
            default = repr(each.default) if isinstance(each.default, str | int | float | tuple | None) else "..."
            yield f"{name}: {each.name}={default}" + ("" if each.kind is each.KEYWORD_ONLY else f", in place {place}")


def _packaging():
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    yield from (f"script {name}" for name in project["scripts"])
    yield from (f"entry point {group}: {name}" for group, names in project["entry-points"].items() for name in names)
    yield from (f"extra {name}" for name in project["optional-dependencies"].keys() - _OUR_OWN_EXTRAS)


def _command(parser, name="loopwatch"):
    operands = [each for each in parser._actions if not each.option_strings]
    flags = [each for each in parser._actions if each.option_strings and each.dest != "help"]
    required = sorted(each.option_strings[0] for each in flags if each.required)
    yield " ".join([name, *map(_operand, operands), *required])
    for flag in flags:
        default = f", by default {flag.default}" if flag.default and flag.default != argparse.SUPPRESS else ""
        for spelling in flag.option_strings:
            yield f"{name}: {spelling}{_values_of(flag)}{default}"
            yield from (f"{name}: {spelling} = {choice}" for choice in flag.choices or ())
    for operand in operands:
        for word, below in operand.choices.items() if isinstance(operand.choices, dict) else ():
            yield from _command(below, f"{name} {word}")


def _operand(operand):
    """By how many it takes. What the help calls it may change."""
    if operand.nargs == argparse.PARSER:
        return "WORD" if operand.required else "[WORD]"
    return {None: "X", "?": "[X]", "+": "X...", "*": "[X...]", argparse.REMAINDER: "[-- PROGRAM...]"}[operand.nargs]


def _values_of(flag):
    return {0: "", None: " X", "+": " X..."}[flag.nargs] + " (repeats)" * isinstance(flag, argparse._AppendAction)


def _settings(struct, prefix=""):
    defaults = msgspec.to_builtins(struct())
    for field in msgspec.structs.fields(struct):
        yield f"{prefix}{field.name}, by default {json.dumps(defaults[field.name])}"
        if get_args(vocabulary.Reason) != tuple(words := _words(field.type)):
            yield from (f"{prefix}{field.name} = {word}" for word in words)


def _words(declared):
    """Of the Literals in a type."""
    return [declared] if isinstance(declared, str) else [word for part in get_args(declared) for word in _words(part)]


def _metrics():
    for metric in vars(catalogue).values():
        if isinstance(metric, catalogue.Metric):
            yield f"{metric.name}{{{', '.join(sorted(metric.labels))}}} {metric.type}"


def _vocabulary():
    for name in ("Kind", "Outcome", "Reason", "Delivery", "Response", "RunState"):
        yield from (f"{name}: {word}" for word in get_args(getattr(vocabulary, name)))
    yield from (f"evaluation source: {word}" for word in SOURCES)


def _routes():
    """Alerts and dashboards link to the pages. The pages' forms and assets are internal."""
    for route in all_routes():
        if route.path.startswith("/api/") or (route.method == "GET" and route.role):
            words = re.search(r"<any\((.*)\):\w+>", route.path)
            paths = [route.path.replace(words[0], word) for word in words[1].split(", ")] if words else [route.path]
            yield from (f"{route.method} {re.sub('<[^>]*>', 'ID', path)}, for the {route.needs}" for path in paths)


def _rules():
    rules = (_ROOT / "deploy/prometheus/rules.yml").read_text(encoding="utf-8")
    return map(" ".join, re.findall(r"^ *- (record|alert): (\S+)$", rules, re.MULTILINE))


def _control():
    file = descriptor_pb2.FileDescriptorProto.FromString(control_pb2.DESCRIPTOR.serialized_pb)

    def short(type_name):
        return type_name.removeprefix(f".{file.package}.")

    for service in file.service:
        for each in service.method:
            reply = "stream " * each.server_streaming + short(each.output_type)
            yield f"rpc {file.package}.{service.name}/{each.name}({short(each.input_type)}) returns ({reply})"
    for enum in file.enum_type:
        yield from (f"{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in file.message_type:
        for field in message.field:
            kind = short(field.type_name) or field.Type.Name(field.type).removeprefix("TYPE_").lower()
            repeated = "repeated " * (field.label == field.LABEL_REPEATED)
            yield f"{message.name}.{field.name} = {field.number}: {repeated}{kind}"

"""Every regular expression in the source, and how it is used."""

import ast
import importlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_PACKAGE_FOLDERS = ("core", "instrumentation", "processor", "proto")
_OTHER_FOLDERS = ("deploy", "docs", "grafana")  # examples and benchmarks read only their own output
_PLACE_OF_FLAGS = {"compile": 1, "match": 2, "fullmatch": 2, "search": 2, "findall": 2, "finditer": 2}
_PLACE_OF_FLAGS |= {"split": 3, "sub": 4, "subn": 4}


class Regex(NamedTuple):
    place: str
    pattern: re.Pattern | None  # None if it is made from a function's own variables
    use: str


class _Source(NamedTuple):
    path: Path
    module: str
    nodes: list
    parents: dict


def regexes():
    texts = {path: path.read_text() for path in _paths()}
    for path, text in texts.items():
        if re.search(r"\bimport re\b|\bfrom re\b", text):
            source = _parse(path, text)
            assert not any(isinstance(node, ast.ImportFrom) and node.module == "re" for node in source.nodes), path
            yield from _regexes_in(source, texts)


def _paths():
    return sorted(path for folder in _PACKAGE_FOLDERS + _OTHER_FOLDERS for path in (ROOT / folder).rglob("*.py"))


def _parse(path, text):
    parts = path.relative_to(ROOT).with_suffix("").parts
    nodes = list(ast.walk(ast.parse(text)))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    return _Source(path, ".".join(parts[parts[0] in _PACKAGE_FOLDERS :]).removesuffix(".__init__"), nodes, parents)


def _regexes_in(source, texts):
    uses = defaultdict(set)
    for node in source.nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            uses[node.id].add(_use(getattr(source.parents[node], "attr", "")))
    for node in filter(_is_function_of_re, source.nodes):
        call, file = source.parents[node], source.path.relative_to(ROOT).as_posix()
        if pattern := _evaluate(call, node, source.module):
            for use in _uses(call, source, uses, texts) if node.attr == "compile" else [_use(node.attr)]:
                yield Regex(f"{file}:{node.lineno}", pattern, use)
        elif function := _function_around(node, source.parents):
            yield Regex(f"{file}:{function}", None, _use(node.attr))
        else:  # a table of patterns, made on import
            made = list(_patterns_in(_made_by_statement(node, source)))
            assert made, f"{file}:{node.lineno}: the patterns that this makes were not found"
            yield from (Regex(f"{file}:{node.lineno}", pattern, "search") for pattern in made)


def _is_function_of_re(node):
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "re" and node.attr in _PLACE_OF_FLAGS


def _use(method):
    return method if method in ("match", "fullmatch") else "search"


def _uses(call, source, uses, texts):
    """A pattern that is handed on, or that other modules name, may be searched with."""
    parent = source.parents[call]
    if isinstance(parent, ast.Attribute):
        return [_use(parent.attr)]
    name = _assigned_name(parent)
    is_shared = not name.startswith("_") and any(name in text for path, text in texts.items() if path != source.path)
    return ["search"] if is_shared or not uses[name] else sorted(uses[name])


def _assigned_name(statement):
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return getattr(target, "id", "")


def _evaluate(call, function, module):
    if getattr(call, "func", None) is not function:
        return None
    flags = [*call.args[_PLACE_OF_FLAGS[function.attr] :], *(key.value for key in call.keywords if key.arg == "flags")]
    arguments = ast.Tuple([call.args[0], *flags], ast.Load())
    names = {node.id for node in ast.walk(arguments) if isinstance(node, ast.Name)}
    # Most are literals, which spares importing a module whose framework may not be installed.
    known = {"re": re} if names <= {"re"} else dict(vars(importlib.import_module(module)))
    try:
        return re.compile(*eval(ast.unparse(arguments), known))
    except NameError:
        return None


def _function_around(node, parents):
    while node := parents.get(node):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            return node.name
    return None


def _made_by_statement(node, source):
    while not isinstance(node, ast.stmt):
        node = source.parents[node]
    owner = importlib.import_module(source.module)
    if isinstance(around := source.parents[node], ast.ClassDef):
        owner = getattr(owner, around.name)
    return getattr(owner, _assigned_name(node))


def _patterns_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _patterns_in(item)

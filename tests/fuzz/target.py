"""What a target is, and how it gets structured input out of a fuzzer's bytes."""

import ast
import importlib.util
import math
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

TARGETS = {}

_NUMBERS = (0, 1, -1, 2, 200, 404, 503, 0.5, -0.0, 2**31, 2**63 - 1, 2**63, 2**64, -(2**63) - 1, 10**400, 1e308)
_NOT_FINITE = (math.inf, -math.inf, math.nan)
_ODD_TEXT = ("", " ", "\n", "\0", "'", '"', "\\", "é", "失败", "😀", "²", "٣", "\ud800", "\x1b[2J", "{", "[", "-", "0x")
_DEEP = (30, 120, 400)


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]] | None  # None where the bytes are a row of choices, and any will do
    words: Callable[[], tuple[str, ...]]


def raw(*modules, seeds):
    """Registers a check of the bytes themselves. `modules` hold the words that its parser looks for."""

    def register(check):
        TARGETS[check.__name__] = Target(check, seeds, lambda: words_in(*modules))
        return check

    return register


def structured(*modules):
    """Registers a check that builds its input from Choices."""

    def register(check):
        TARGETS[check.__name__] = Target(lambda data: check(Choices(data, words_in(*modules))), None, tuple)
        return check

    return register


@cache
def words_in(*modules):
    """The short strings in these modules and packages, so that a new key is fuzzed as soon as a parser reads it."""
    found = set()
    for module in modules:
        path = Path(importlib.util.find_spec(module).origin)
        for file in path.parent.glob("*.py") if path.name == "__init__.py" else [path]:
            tree = ast.parse(file.read_text())
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                    found.update([node.value], node.value.split("|" if "|" in node.value else None))
                elif isinstance(node, ast.keyword) and node.arg:
                    found.add(node.arg)
    return tuple(sorted(word for word in found if 0 < len(word) <= 60 and word.isprintable()))


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def file_with(content):
    with scratch_folder() as folder:
        (folder / "input").write_bytes(content)
        yield str(folder / "input")


class Choices:
    """Once the bytes are used up, every choice is the first and simplest."""

    def __init__(self, data, words):
        self._data, self._words = iter(data), words

    def below(self, limit):
        number = 0
        for _ in range(((limit - 1).bit_length() + 7) // 8):
            number = number << 8 | next(self._data, 0)
        return number % limit

    def pick(self, options):
        return options[self.below(len(options))]

    def some(self, make, most):
        return [make() for _ in range(self.below(most + 1))]

    def bytes(self, most=8):
        return bytes(self.some(lambda: self.below(256), most))

    def word(self):
        return self.pick(self._words)

    def text(self):
        pieces = self.word, self.word, lambda: self.pick(_ODD_TEXT), lambda: self.bytes().decode(errors="replace")
        if self.below(2) == 0:
            return self.word()
        return self.pick((" ", "", ": ", "\n")).join(self.some(lambda: self.pick(pieces)(), 5))

    def value(self, depth=3):
        """Anything that Python's json module can read."""
        match self.below(8 if depth else 4):
            case 0:
                return self.pick((None, True, False))
            case 1:
                return self.pick(_NUMBERS + _NOT_FINITE)
            case 2 | 3:
                return self.text()
            case 4 | 5:
                return self.some(lambda: self.value(depth - 1), 3)
        return dict(self.some(lambda: (self.text(), self.value(depth - 1)), 4))

    def mutated(self, value):
        """A copy of JSON data with one change, somewhere inside."""
        if value and isinstance(value, dict | list) and self.below(8):
            key = self.pick(list(value) if isinstance(value, dict) else range(len(value)))
            copy = value.copy()
            copy[key] = self.mutated(value[key])
            return copy
        return self._changed(value)

    def _changed(self, value):
        change = self.below(8)
        if change in (1, 2) and isinstance(value, dict):
            return value | {self.word(): self.value()}
        if change == 3 and value and isinstance(value, dict):
            gone = self.pick(list(value))
            return {key: item for key, item in value.items() if key != gone}
        if change in (1, 2) and isinstance(value, list):
            return [*value, self.pick([*value, self.value()])]
        if change in (1, 2) and isinstance(value, str):
            at = self.below(len(value) + 1)
            return value[:at] + self.text() + value[at:] * self.below(2)
        if change == 4:
            key = self.pick((None, self.word()))
            for _ in range(self.pick((1, 1, 1, *_DEEP))):
                value = [value] if key is None else {key: value}
            return value
        return self.value()

    def damaged(self, content):
        at = self.below(len(content) + 1)
        match self.below(3):
            case 0:
                return content[:at] + bytes(byte ^ 1 << self.below(8) for byte in content[at:][:1]) + content[at + 1 :]
            case 1:
                return content[:at]
        return content[:at] + self.bytes() + content[at + self.below(40) :]

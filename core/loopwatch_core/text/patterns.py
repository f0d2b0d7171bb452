"""Searches with a user's regular expression in linear time, since the text that it is run on can be anyone's.

`re` is slow only where it tries one part of a pattern at one place in the text more than once. So the repeats and
alternatives are walked here, with a record of what has been tried, and `re` still decides what each character, anchor
and lookaround matches. RE2 would do the same, but it has no wheels for Alpine, where agents run too.
"""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, Final

_parser: Final = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_compiler: Final = importlib.import_module("re._compiler" if sys.version_info >= (3, 11) else "sre_compile")

_MAX_PARTS: Final = 2000  # with counted repeats written out
_REPEATS: Final = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")
_DONE: Final = 0

Search = Callable[[str], str | None]
_Test = Callable[[str, int], re.Match[str] | None]


@lru_cache(maxsize=1024)
def searcher(pattern: str) -> Search:
    """A function from a text to its first match, or None. Raises ValueError for a pattern that cannot be used."""
    try:
        compiled, tree = re.compile(pattern), _parser.parse(pattern)
        if _has_repeats(tree):
            return _Program(pattern, tree).search
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern[:200]!r} is not a regular expression: {error}") from error
    return lambda text: found[0] if (found := compiled.search(text)) else None


class _Program:
    """Each part has a test to pass, or none, and the parts that may follow, the preferred one last."""

    def __init__(self, pattern: str, tree: Any) -> None:
        self._pattern, self._state = pattern, tree.state
        self._parts: list[tuple[_Test | None, list[int]]] = [(None, [])]
        self._conditions = [
            (operation.name == "ASSERT", self._sequence(argument[1], tree.state.flags, _DONE))
            for operation, argument in _take_opening_lookaheads(tree)
        ]
        self._first = self._sequence(tree, tree.state.flags, _DONE)
        # Every match holds what stands between the repeats, so most texts and places are ruled out at `re`'s speed.
        repeats = [at for at, item in enumerate(tree) if _has_repeats([item])]
        between = (tree[start + 1 : end] for start, end in pairwise([-1, *repeats, len(tree)]))
        self._find_opening, *self._find_others = (_compiler.compile(each).search for each in between)

    def search(self, text: str) -> str | None:
        if not all(find(text) for find in self._find_others):
            return None
        if any((self._match(first, text, 0, set()) is not None) != wanted for wanted, first in self._conditions):
            return None
        tried: set[tuple[int, int]] = set()
        start = 0
        while start <= len(text) and (opening := self._find_opening(text, start)):
            if (end := self._match(self._first, text, opening.start(), tried)) is not None:
                return text[opening.start() : end]
            start = opening.start() + 1
        return None

    def _match(self, first: int, text: str, start: int, tried: set[tuple[int, int]]) -> int | None:
        waiting = [(first, start)]
        while waiting:
            part, at = attempt = waiting.pop()
            if part == _DONE:
                return at
            test, following = self._parts[part]
            if test is None:
                if attempt not in tried:
                    tried.add(attempt)
                    waiting += [(each, at) for each in following]
            elif passed := test(text, at):
                waiting.append((following[0], passed.end()))
        return None

    def _sequence(self, items: Any, flags: int, after: int) -> int:
        for item in reversed(list(items)):
            after = self._item(item, flags, after)
        return after

    def _item(self, item: Any, flags: int, after: int) -> int:
        name, argument = item[0].name, item[1]
        if name == "SUBPATTERN":
            return self._sequence(argument[3], (flags | argument[1]) & ~argument[2], after)
        if name == "BRANCH":
            return self._add(None, [self._sequence(branch, flags, after) for branch in reversed(argument[1])])
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(argument, flags, after, order=1 if name == "MAX_REPEAT" else -1)
        if _has_repeats([item]) or any(each[0].name.startswith(("GROUPREF", "ATOMIC")) for each in _within([item])):
            raise self._refusal("a lookaround that holds a repeat, a backreference, or an atomic or possessive part")
        alone = _parser.SubPattern(_parser.State(), [item])
        alone.state.flags, alone.state.groupwidths = flags, self._state.groupwidths
        return self._add(_compiler.compile(alone).match, [after])

    def _repeat(self, argument: Any, flags: int, after: int, order: int) -> int:
        least, most, body = argument
        rest = after
        if most == _parser.MAXREPEAT:
            rest = self._add(None, [])
            self._parts[rest][1].extend([after, self._sequence(body, flags, rest)][::order])
        else:
            for _ in range(most - least):
                rest = self._add(None, [after, self._sequence(body, flags, rest)][::order])
        for _ in range(min(least, _MAX_PARTS)):
            rest = self._add(None, [self._sequence(body, flags, rest)])
        return rest

    def _add(self, test: _Test | None, following: list[int]) -> int:
        if len(self._parts) >= _MAX_PARTS:
            raise self._refusal("such long counted repeats; write * or + in their place")
        self._parts.append((test, following))
        return len(self._parts) - 1

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self._pattern[:200]!r} cannot be searched for in linear time with {cause}")


def _take_opening_lookaheads(tree: Any) -> Iterator[Any]:
    """Those right after `^`, as in `^(?!.*ok)`. They are tried at one place only, so they may hold repeats."""
    anchors = ("AT_BEGINNING_STRING",) if tree.state.flags & re.MULTILINE else ("AT_BEGINNING_STRING", "AT_BEGINNING")
    if tree[0][0].name == "AT" and tree[0][1].name in anchors:
        while len(tree) > 1 and tree[1][0].name in ("ASSERT", "ASSERT_NOT") and tree[1][1][0] > 0:
            yield tree.data.pop(1)


def _has_repeats(items: Any) -> bool:
    """An optional part is only an alternative."""
    return any(operation.name in _REPEATS and argument[1] > 1 for operation, argument in _within(items))


def _within(items: Any) -> Iterator[Any]:
    """The items, and all that are nested in them."""
    for item in items:
        yield item
        arguments = item[1] if isinstance(item[1], tuple) else (item[1],)
        for nested in arguments[1] if item[0].name == "BRANCH" else arguments:
            if isinstance(nested, _parser.SubPattern):
                yield from _within(nested)

"""Finds the rule that speaks of a text. A pattern is compiled, and tried, only for a text that holds its trigger."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from pkgutil import get_data
from typing import Final

import msgspec

from loopwatch_core.bounded import put_bounded
from loopwatch_core.caching import cached_property
from loopwatch_core.lexicon.rules import LexiconIndex, LexiconRule
from loopwatch_core.text.patterns import searcher

FLAGS: Final = re.IGNORECASE | re.MULTILINE
_MAX_REMEMBERED: Final = 20_000
_MAX_LINES: Final = 512
_MAX_WORD: Final = 32

letter_runs: Final = re.compile(r"[^\W\d_]+").findall
# For ASCII, this finds the same runs in lower case, three times as fast.
_LETTERS: Final = bytes(code | 32 if bytes([code]).isalpha() else 32 for code in range(256))

_own_rules: dict[str, list[LexiconRule]] = {}  # the user's, by place
_caches: Final[list[Callable[[], None]]] = []


def use(rules: Iterable[LexiconRule]) -> None:
    """Puts the user's rules before the built-in ones, for the whole process, in place of any earlier ones."""
    _own_rules.clear()
    for rule in rules:
        for where in rule.where:
            _own_rules.setdefault(where, []).append(rule)
    for clear in _caches:
        clear()


def own_languages() -> set[str]:
    """What the ids of the user's rules start with, after `declared.`."""
    return {rule.id.removeprefix("declared.").partition(".")[0] for rules in _own_rules.values() for rule in rules}


def clear_on_change(clear: Callable[[], None]) -> None:
    """Registers a cache that holds what the rules said."""
    _caches.append(clear)


class _Triggers(dict[str, int]):
    """The patterns that each word triggers, one bit for each. A word is worked out when it is first seen."""

    def __init__(self, triggers: Iterable[tuple[str, ...]]) -> None:
        self.always = 0
        self._by_start: dict[str, list[tuple[str, int]]] = {}
        for number, runs in enumerate(triggers):
            self.always |= 0 if runs else 1 << number
            for run in runs:
                self._by_start.setdefault(run[:2], []).append((run, 1 << number))

    def __missing__(self, word: str) -> int:
        bits, spaced = 0, f" {word} "
        for start in self._by_start.keys() & (*word, *map(str.__add__, spaced, spaced[1:])):
            for run, bit in self._by_start[start]:
                if run in spaced:
                    bits |= bit
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        if len(word) <= _MAX_WORD:
            self[word] = bits
        return bits


class _Tables:
    """One topic's index, laid out for look-ups."""

    def __init__(self, index: LexiconIndex) -> None:
        self.rules = index.rules
        self.patterns = [(rule, pattern) for rule in index.rules for pattern in rule.patterns]
        self.compiled: dict[int, re.Pattern[str]] = {}
        self.joined: dict[str, re.Pattern[str]] = {}
        self.triggers = _Triggers(index.triggers)
        self.places: dict[str, int] = {}
        self.groups: dict[tuple[str, ...], int] = {}
        for number, (rule, _) in enumerate(self.patterns):
            for where in rule.where:
                self.places[where] = self.places.get(where, 0) | 1 << number

    def group(self, places: tuple[str, ...]) -> int:
        return self.groups.setdefault(places, reduce(or_, (self.places.get(where, 0) for where in places)))

    def join(self, where: str) -> re.Pattern[str]:
        patterns = (pattern for rule, pattern in self.patterns if where in rule.where)
        return self.joined.setdefault(where, re.compile("|".join(patterns), FLAGS))

    def compile(self, number: int) -> re.Pattern[str]:
        return self.compiled.setdefault(number, re.compile(self.patterns[number][1], FLAGS))


class Lexicon:
    """The rules of one topic, in every language. They are loaded when first asked for, and the first that fits wins."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self._words: dict[str, dict[str, LexiconRule]] = {}
        self._lines: dict[tuple[str, str], bool] = {}
        clear_on_change(self._words.clear)
        clear_on_change(self._lines.clear)

    @cached_property
    def _tables(self) -> _Tables:
        return _Tables(msgspec.json.decode(get_data(__package__, f"{self.topic}/index.json") or b"", type=LexiconIndex))

    def rules(self, where: str) -> list[LexiconRule]:
        return [*_own_rules.get(where, ()), *(rule for rule in self._tables.rules if where in rule.where)]

    def words(self, where: str) -> dict[str, LexiconRule]:
        """The rule of each word, which is in lower case."""
        known = self._words.get(where)
        if known is None:
            known = self._words[where] = {word: rule for rule in reversed(self.rules(where)) for word in rule.words}
        return known

    def scan(self, text: str) -> int:
        """The patterns that may match a text or any part of it, so that several searches read it once."""
        triggers = self._tables.triggers
        words = text.encode().translate(_LETTERS).decode().split() if text.isascii() else letter_runs(text.lower())
        return reduce(or_, filter(None, map(triggers.__getitem__, words)), triggers.always)

    def find(self, where: str, text: str, scanned: int | None = None) -> LexiconRule | None:
        """The first rule with a pattern that is found in the text."""
        if scanned is None:
            scanned = self.scan(text)
        if not (scanned & self._tables.places.get(where, 0) or _own_rules):
            return None
        return next(self.find_all(where, text, scanned), (None,))[0]

    def first(self, places: tuple[str, ...], text: str, scanned: int | None = None) -> LexiconRule | None:
        """As `find`, for several places at once."""
        if _own_rules:
            for rule in (rule for where in places for rule in _own_rules.get(where, ())):
                if next(_own_matches(rule, text), None) is not None:
                    return rule
        tables = self._tables
        bits = self.scan(text) if scanned is None else scanned
        bits &= tables.groups.get(places) or tables.group(places)
        while bits:
            number = (bits & -bits).bit_length() - 1
            bits &= bits - 1
            if (tables.compiled.get(number) or tables.compile(number)).search(text):
                return tables.patterns[number][0]
        return None

    def find_at_start(self, where: str, text: str) -> LexiconRule | None:
        """As `find`, for a place whose few built-in patterns all open the text. One match costs less than a scan."""
        joined = self._tables.joined.get(where) or self._tables.join(where)
        return self.find(where, text) if _own_rules or joined.match(text) else None

    def is_line(self, where: str, line: str) -> bool:
        """Whether a rule speaks of a line that is likely to come again, as a prompt does."""
        known = self._lines.get((where, line))
        if known is None:
            known = self.first((where,), line) is not None
            put_bounded(self._lines, (where, line), known, _MAX_LINES)
        return known

    def find_all(self, where: str, text: str, scanned: int | None = None) -> Iterator[tuple[LexiconRule, str]]:
        """For each pattern that is found, its rule and the text of its first match."""
        for rule in _own_rules.get(where, ()):
            yield from ((rule, found) for found in _own_matches(rule, text))
        for rule, pattern in self.candidates(where, text, scanned):
            if match := pattern.search(text):
                yield rule, match[0]

    def remove(self, where: str, text: str) -> str:
        """The text with a space in place of every match."""
        for rule in _own_rules.get(where, ()):
            for found in filter(None, _own_matches(rule, text)):
                text = text.replace(found, " ")
        for _, pattern in self.candidates(where, text):
            text = pattern.sub(" ", text)
        return text

    def candidates(
        self, where: str, text: str, scanned: int | None = None
    ) -> Iterator[tuple[LexiconRule, re.Pattern[str]]]:
        """The built-in patterns that the text triggers, in order."""
        tables = self._tables
        bits = (self.scan(text) if scanned is None else scanned) & tables.places.get(where, 0)
        while bits:
            number = (bits & -bits).bit_length() - 1
            bits &= bits - 1
            yield tables.patterns[number][0], tables.compiled.get(number) or tables.compile(number)


def _own_matches(rule: LexiconRule, text: str) -> Iterator[str]:
    """A user's pattern is not known to be linear, so it runs under a time limit."""
    for pattern in rule.patterns:
        try:
            found = searcher(f"(?im){pattern}")(text)
        except TimeoutError:  # the search has counted and logged it
            continue
        if found is not None:
            yield found

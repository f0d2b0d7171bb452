"""No regular expression in the source can take more than linear time."""

import re

import pytest

from loopwatch_core.text.masking import _PERSONAL_DATA, _SECRETS
from tests.regexes.ambiguity import slow_input
from tests.regexes.inventory import Regex, regexes

# Functions that make a pattern as they run, each with the worst that it can make.
_MADE_AT_RUN_TIME = {
    "core/loopwatch_core/lexicon/matching.py:compile": "a",  # tests/lexicon checks these
    "core/loopwatch_core/lexicon/matching.py:join": "a|b",
    "processor/loopwatch_processor/learning/scoring/cases.py:_says": r"(?<!\d)(?<!\d[.,])1\ 1(?![.,]?\d)",
    "processor/loopwatch_processor/web/links.py:backend": r"(?:\{|%7[bB])trace_id(?:\}|%7[dD])",
}
_MASKING = "core/loopwatch_core/text/masking.py:_pattern"  # it compiles each format on first use


def test_every_pattern_is_linear():
    found = list(regexes())
    assert len(found) > 150
    assert {regex.place for regex in found if regex.pattern is None} == {*_MADE_AT_RUN_TIME, _MASKING}
    found = [regex for regex in found if regex.place != _MASKING]
    found += [Regex(f"{_MASKING} {each.hints}", each._pattern, "search") for each in _SECRETS + _PERSONAL_DATA]
    slow = [
        f"{regex.place}: {regex.use} is {example}"
        for regex in found
        if (example := slow_input(regex.pattern or re.compile(_MADE_AT_RUN_TIME[regex.place]), regex.use))
    ]
    assert not slow, "\n".join(["Bound the repeat, or let it start only where its run of characters does:", *slow])


@pytest.mark.parametrize(
    ("pattern", "use", "growth"),
    [
        (r"(a+)+b", "match", "exponential"),
        (r"(a*)*b", "match", "exponential"),
        (r"(?:\w|\d-?)*x", "match", "exponential"),
        (r"(\w+\s?)+", "fullmatch", "exponential"),
        (r"(?:a{1,9}){1,40}b", "match", "exponential"),
        (r"(?i)(?:ab|Ab)+$", "search", "exponential"),
        (r"\s+x", "search", "polynomial"),
        (r"\w+:", "search", "polynomial"),
        (r"\s+$", "search", "polynomial"),
        (rb"(?s)<!--.*?-->", "search", "polynomial"),
        (r"\d+\.?\d*", "fullmatch", "polynomial"),
        (r"\s*,?\s*x", "match", "polynomial"),
        (r"a+b|a", "search", "polynomial"),  # each search is linear, but `sub` makes one for each character
        (r"a(?=.*b)", "search", "polynomial"),
        (r"(?m)^\s*x", "search", "polynomial"),
        (r"\b[\w-]+:", "search", "polynomial"),
        (r"[一-鿿]+。", "search", "polynomial"),
        (r"\w{1,5000}:", "search", "polynomial"),
        (r"(\w+\s?)+", "match", None),
        (r"\s+x", "match", None),
        (r"\w+", "search", None),
        (r"^\s+x", "search", None),
        (r"\b\w+:", "search", None),
        (r"(?<!\s)\s+x", "search", None),
        (r"\w{1,40}:", "search", None),
        (r'"[^"]*"', "search", None),
        (r"\d+(?:\.\d*)?", "fullmatch", None),
        (r"[A-Z]+(?![a-z])", "search", None),
    ],
)
def test_known_patterns(pattern, use, growth):
    slow = slow_input(re.compile(pattern), use)
    assert (slow and slow.growth) == growth

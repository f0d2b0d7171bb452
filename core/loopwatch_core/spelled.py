"""Amounts of money that a text gives in words, as people do when they speak, or write Chinese."""

import re
from collections.abc import Iterator
from typing import Final

_ONES: Final = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS: Final = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES: Final = {
    **{word: value for value, word in enumerate(_ONES.split(), 1)},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate("零一二三四五六七八九")},
    "两": 2,
    "and": 0,
}
_MULTIPLIERS: Final = {"hundred": 100, "十": 10, "百": 100, "千": 1000}
_GROUPS: Final = {"thousand": 1000, "million": 10**6, "万": 10**4}
_WORD: Final = re.compile(r"[a-z]+|[^\s-]")
_CURRENCIES: Final = (b" dollar", b" buck", b" euro", b" pound")
_CHINESE_CURRENCIES: Final = ("元".encode(), "块".encode())
_LONGEST: Final = 80  # bytes
_MAX_AMOUNTS: Final = 50  # of each currency, from the end


def spelled_amounts(content: bytes) -> Iterator[int]:
    """Looking for the currency first keeps this fast on long texts."""
    for currency in _CURRENCIES if content.isascii() else _CURRENCIES + _CHINESE_CURRENCIES:
        for before in content.rsplit(currency, _MAX_AMOUNTS)[:-1] if currency in content else ():
            text = before[-_LONGEST:].decode(errors="ignore").lower().rstrip("美欧日港")
            if amount := _amount_that_ends(_WORD.findall(text)):
                yield amount


def _amount_that_ends(words: list[str]) -> int:
    start = len(words)
    while start and any(words[start - 1] in known for known in (_VALUES, _MULTIPLIERS, _GROUPS)):
        start -= 1
    total = group = ones = 0
    for word in words[start:]:
        if word in _GROUPS:
            total, group, ones = total + (group + ones or 1) * _GROUPS[word], 0, 0
        elif word in _MULTIPLIERS:
            group, ones = group + (ones or 1) * _MULTIPLIERS[word], 0
        else:
            ones += _VALUES[word]
    return total + group + ones

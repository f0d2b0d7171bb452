"""Whether the ids and figures in an answer come from its context (FDB-012).

It errs toward yes: a value that was reformatted, rounded, converted or worked out counts as grounded.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations, permutations
from typing import Final

from loopwatch_core.caching import cached_property
from loopwatch_core.checks.claims import Claim, claims_in, spelled_amounts, statements_in, values_of
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step

_FIGURE: Final = re.compile(r"[0-9](?:[0-9A-Za-z]|[.,_-](?=[0-9A-Za-z]))*")
_TELLING: Final = 7  # characters. A shorter figure may stand inside another by chance
_MAX_TRIES: Final = 50
_MAX_FIGURES: Final = 200
_DIGITS: Final = b"0123456789"
_MARKS: Final = b".,"


def lines_with_own_figures(text: str, context: bytes) -> str:
    """The lines of the text that have a figure which the context does not spell in just that way.

    This is a short cut, since most answers only quote. Without it, the pipeline took 1.21 times the CPU on public runs.
    """
    figures = set(_FIGURE.findall(text))
    if len(figures) > _MAX_FIGURES:
        return text
    padded = b"  " + context + b"  "
    own = {figure for figure in figures if not _stands_in(padded, figure.encode())}
    if not own:
        return ""
    return "\n".join(line for line in text.split("\n") if not own.isdisjoint(_FIGURE.findall(line)))


def _stands_in(padded: bytes, figure: bytes) -> bool:
    at = padded.find(figure)
    if len(figure) >= _TELLING:
        return at >= 0
    for _ in range(_MAX_TRIES):
        if at < 0:
            break
        end = at + len(figure)
        if _ends_a_number(padded[at - 1], padded[at - 2]) and _ends_a_number(padded[end], padded[end + 1]):
            return True
        at = padded.find(figure, end)
    return False


def _ends_a_number(neighbour: int, beyond: int) -> bool:
    return neighbour not in _DIGITS and not (neighbour in _MARKS and beyond in _DIGITS)


MAX_CONTEXT: Final = 1024 * 1024  # bytes; a longer one is not read

_FROM_A_DIGIT: Final = re.compile(rb"[0-9][0-9A-Za-z.,_-]*")
_ESCAPE: Final = re.compile(rb"\\u[0-9a-fA-F]{4}")
_ESCAPES: Final = re.compile(rb"(?:\\u[0-9a-fA-F]{4})+")
_WORTH_DECODING: Final = re.compile(rb"\\u(?:5143|5757|[fF]{2}1[0-9])")  # 元, 块 or a wide digit
_WIDE_DIGIT: Final = re.compile(rb"\xef\xbc[\x8e\x90-\x99]")  # or a wide full stop
_NOT_TEXT: Final = re.compile(
    rb'"(?:type|modality)": ?"(?:input_)?(?:image|image_url|audio|video|blob|uri|file|document)"|"inline_?[dD]ata": ?\{'
)
_PIECE: Final = re.compile(r"\d[0-9a-z]*")
_NUMBER: Final = re.compile(r"\d+(?:[.,]\d+)*")
_SPACED: Final = re.compile(r"\b(?=(\d{1,3}(?: \d{3}){1,3}(?:[.,]\d\d?)?)\b)")
_THOUSANDS: Final = re.compile(r"\b(\d{1,3}(?:\.\d{1,2})?)k\b")

# Cents, thousands, bytes, minutes, miles, pounds, feet and inches.
_FACTORS: Final = (100, 1e3, 1e4, 1e6, 1e8, 1e9, 1024, 1024**2, 1024**3, 60, 3600, 1.609344, 2.204623, 3.28084, 2.54)
_MAX_OPERANDS: Final = 400
_MAX_TERMS: Final = 12
_FEW: Final = 16
_MAX_DOUBTED: Final = 12  # of one answer; working each out takes time


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """An answer is checked after a call that failed or found nothing, or where a run made no call at all."""
    if any(step.verdict.outcome != "ok" and leaves_a_gap(step) for step in steps):
        return True
    acting = {step.run for step in steps if step.kind == "tool"}
    return any(step.prompt is not None and step.run not in acting for step in steps)


def leaves_a_gap(call: Step) -> bool:
    """Whether the agent lacks something that it asked for. A framework's own memory calls are not asked for."""
    is_asked_for = call.kind in ("tool", "retrieval") or (call.kind == "memory_read" and bool(call.call_id))
    return is_asked_for and call.verdict.outcome in ("failed", "empty") and not call.inner


def figures_in(content: bytes) -> bytes | None:
    """All that this rule needs of a text. None if it is too long or has parts such as images."""
    if len(content) > MAX_CONTEXT or _NOT_TEXT.search(content):
        return None
    content = _WIDE_DIGIT.sub(lambda wide: bytes([wide[0][2] - 0x60]), _unescaped(content))
    spelled = (b"%d" % amount for amount in spelled_amounts(content))
    return b" ".join([*_FROM_A_DIGIT.findall(content), *spelled]) or b" "


def _unescaped(content: bytes) -> bytes:
    if not _WORTH_DECODING.search(content):
        return _ESCAPE.sub(b" ", content)
    return _ESCAPES.sub(lambda escapes: escapes[0].decode("unicode_escape").encode(errors="replace"), content)


def made_up_values(answer: str, context: Iterable[bytes]) -> list[str]:
    """The ids and figures of an answer that its context does not give. None of them if that cannot all be read."""
    shown = list(context)
    if not shown or max(map(len, shown)) > MAX_CONTEXT:
        return []
    statements = statements_in(answer)
    doubted = [claim for claim in claims_in(lines_with_own_figures(statements, b" ".join(shown))) if claim.counts]
    if not doubted or None in (parts := list(map(figures_in, shown))):
        return []
    figures = b" ".join(filter(None, parts)).decode()
    if all(map(_Context(figures).has, doubted)):
        return []
    return [claim.text for claim in ungrounded(claims_in(statements), figures)]


def ungrounded(claims: Sequence[Claim], figures: str) -> list[Claim]:
    context = _Context(figures)
    left = [claim for claim in claims if claim.counts and not context.has(claim)]
    operands = list(dict.fromkeys(claim.values[0] for claim in claims if claim.values and claim not in left))
    del left[_MAX_DOUBTED:]
    # A total may stand before the subtotals that it is made of, so this goes on while it explains any.
    while explained := [claim for claim in left if claim.values and _is_worked_out(claim, operands, context)]:
        left = [claim for claim in left if claim not in explained]
        operands += (claim.values[0] for claim in explained)
    return left


class _Context:
    def __init__(self, figures: str) -> None:
        self._figures = figures.lower()
        self._joined = figures.encode().lower().translate(None, b" .,_-").decode()

    @cached_property
    def _pieces(self) -> set[str]:
        return set(_PIECE.findall(self._figures))

    @cached_property
    def _sorted(self) -> list[float]:
        figures = self._figures
        numbers = set(_NUMBER.findall(figures))
        numbers.update([item for number in numbers if "," in number for item in number.split(",")])
        numbers.update(number.replace(" ", "") for number in _SPACED.findall(figures))
        values = {value for number in numbers for value in values_of(number)}
        return sorted(values.union(1000 * float(number) for number in _THOUSANDS.findall(figures)))

    @cached_property
    def _all_amounts(self) -> list[float]:
        """Digits inside ids, dates and hashes are no amounts."""
        words = self._figures.split()
        amounts = {word: _amounts_in(word.rstrip(".,")) for word in set(words)}
        return [amount for word in words for amount in amounts[word]]

    @cached_property
    def amounts(self) -> list[float]:
        return self._all_amounts[-4 * _MAX_OPERANDS :]

    @cached_property
    def operands(self) -> list[float]:
        return sorted(list(dict.fromkeys(reversed(self._all_amounts)))[:_MAX_OPERANDS])

    def has(self, claim: Claim) -> bool:
        text = claim.text.lower()
        pieces = _PIECE.findall(text)
        joined = "".join(pieces)
        if len(joined) >= 5 and joined in self._joined:  # it is grouped in another way, or is part of a longer one
            return True
        if not claim.values:
            return self._pieces.issuperset(pieces)
        if len(text) == 4 and text.isdecimal() and any(piece.endswith(text) for piece in self._pieces):
            return True  # the end of a card's number
        if claim.is_share and _is_near(self._sorted, claim.values[0] / 100, _rounding(claim) / 100):
            return True
        return any(_is_near(self._sorted, value, _rounding(claim)) for value in claim.values)


def _amounts_in(word: str) -> list[float]:
    cells = values_of(word)[:1] or [value for cell in word.split(",") if "," in word for value in values_of(cell)[:1]]
    return [value for value in cells if value not in (0, 1)]


def _rounding(claim: Claim) -> float:
    """How far off the value behind a figure may be. 12,000 may stand for 12,345."""
    digits = claim.text.replace(",", "")
    zeros = 0 if claim.decimals else len(digits) - len(digits.rstrip("0"))
    return min(10.0**zeros / 2, claim.values[0] / 20) if zeros > 1 else 10.0**-claim.decimals * 0.501


def _is_near(ordered: Sequence[float], value: float, slack: float) -> bool:
    at = bisect_left(ordered, value - slack)
    return at < len(ordered) and ordered[at] <= value + slack


def _is_worked_out(claim: Claim, stated: list[float], context: _Context) -> bool:
    """The more operands there are, the likelier a match by chance, so the context's count only with a hint."""
    value, slack, operands = claim.values[0], _rounding(claim), context.operands
    if any(abs(result - value) <= slack for result in _results(stated[-2 * _FEW :], claim.is_share)):
        return True
    is_small = len(operands) <= _FEW
    if (claim.decimals or is_small) and _is_converted(value, slack, operands):
        return True
    is_telling = len(operands) <= _FEW // 4 and (value > 100 or claim.decimals)
    if not (claim.worked_out or claim.is_share or is_telling):
        return False
    if is_small and any(abs(result - value) <= slack for result in _results(operands, claim.is_share)):
        return True
    return _is_sum(value, slack, context)


def _is_converted(value: float, slack: float, operands: Sequence[float]) -> bool:
    scales = (scale for factor in _FACTORS for scale in (factor, 1 / factor))
    if any(_is_near(operands, value * scale, slack * scale) for scale in scales):
        return True
    temperatures = abs(value * 1.8 + 32), abs((value - 32) / 1.8), value + 273.15
    return value < 150 and any(_is_near(operands, other, slack * 1.8) for other in temperatures)


def _results(operands: Sequence[float], is_share: bool) -> Iterator[float]:
    for one, other in combinations(filter(None, operands), 2):
        low, high = sorted((one, other))
        yield from (high + low, high - low, high * low, high / low, (high + low) / 2)
        if is_share:
            yield from (100 * low / high, 100 * (high - low) / high, 100 * (high - low) / low, 100 * high / low)
        elif low < 100:
            yield from (high * low / 100, high * (1 + low / 100), high * (1 - low / 100))
    yield from (operand * times for operand in operands for times in range(2, 8))
    if len(operands) <= _FEW // 4:  # by the year, by the month, split, or several and a fee
        yield from (operand * 12 for operand in operands)
        yield from (operand / parts for operand in operands for parts in (2, 3, 4, 12))
        yield from (one * times + fee for one, times, fee in permutations(operands, 3))
    yield from (100 - operand for operand in operands if is_share)
    yield from map(sum, combinations(operands[-_FEW:], 3))
    for first in range(len(operands)):
        for count, total in enumerate(accumulate(operands[first:]), 1):
            yield from (total, total / count)


def _is_sum(value: float, slack: float, context: _Context) -> bool:
    """Of two amounts, of one several times, or of a column: amounts that recur at even steps, as in a list of rows."""
    operands, amounts = context.operands, context.amounts
    if any(_is_near(operands, value / times, slack / times) for times in range(2, 8)):
        return True
    if any(_is_near(operands, other, slack) for one in operands for other in (value - one, value + one)):
        return True
    for first, amount in enumerate(amounts):
        for step in range(1, 7) if amount < value else ():
            if any(
                abs(total - value) <= slack for total in accumulate(amounts[first : first + step * _MAX_TERMS : step])
            ):
                return True
    return False

"""Tool results, and the other text that the rules read."""

import ast
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import pprint
import re
import types

import msgspec

from loopwatch_core.checks import claims, follow_ups, grounding, reflections
from loopwatch_core.outcome import ResultSummary, read_text, read_value
from loopwatch_core.shared import lessons
from loopwatch_core.signals import answers
from loopwatch_core.text import literals, masking, patterns
from tests.fuzz.target import raw, structured
from tests.support import spans

_RESULTS = "loopwatch_core.outcome"
_SHAPES = (
    {"status": "error", "error": {"code": "INDEX_FULL", "message": "no room"}},
    {"results": [{"id": 1, "score": 0.5, "text": "parcel " * 70}], "status": "ok"},
    {"content": [{"type": "text", "text": '{"success": false}'}], "isError": False},
    {"returncode": 2, "stdout": "", "stderr": "no such file"},
    {"code": 503, "message": "Service unavailable", "data": None},
    {"errcode": 40001, "errmsg": "invalid credential"},
    [{"success": False, "error": "timed out"}, {"success": False}],
    {"lc": 1, "kwargs": {"content": "Error: no", "tool_call_id": "c1", "status": "error"}},
)
_TEXTS = (
    spans.ERROR,
    spans.LONG_ERROR,
    "Traceback (most recent call last):\n  File 'a.py'\nKeyError: 'id'",
    "Process exited with code 1",
    "<html><title>502 Bad Gateway</title></html>",
    "Result(ok=False, items=[Item(id=1)], at=<object at 0x10>)",
    "ok=True items=[] note='caf\\xe9'",
    '```json\n{"error": "denied"}\n```',
    'Warning: slow\n{"ok": false}',
)
_PROSE = (
    "Order A-10293 costs $1,234.50, which is 12% more than 1 102,23 €. Call 911.",
    "Sorry, I could not find it. No problem!",
    "Goal: find it\nResult: failed\nGap: wrong id\nChange: pass order_id to lookup",
    "I want to speak to a human. 一百二十元, twenty five dollars",
    '{"password": "a\\"b"} Bearer abc.def12345 https://me:secret@host/',
)


def _result_seeds():
    return [text.encode() for text in (*_TEXTS, *map(json.dumps, _SHAPES), *map(repr, _SHAPES))]


def _check_reading(summary):
    assert (
        msgspec.msgpack.decode(msgspec.msgpack.encode(summary), type=ResultSummary).content_verdict
        == summary.content_verdict
    )  # it is stored
    said = summary.content_verdict
    assert (said.state == "failed") == (said.reason is not None)
    assert len(summary.excerpt) <= 2200
    assert len(said.evidence) <= 200
    assert len(said.code or "") <= 80
    assert len(summary.shape) <= 1400
    assert summary.top_score is None or summary.top_score == summary.top_score


def _check_text(text):
    summary = read_text(text)
    _check_reading(summary)
    assert read_text(text, with_score=False) == msgspec.structs.replace(summary, top_score=None)
    flagged = read_text(json.dumps({"content": [{"type": "text", "text": text}], "isError": True}))
    assert (flagged.content_verdict.state, flagged.content_verdict.flagged) == ("failed", True)


@raw(_RESULTS, seeds=_result_seeds)
def result_text(data):
    text = data.decode(errors="replace").strip()
    _check_text(text)
    try:
        strict = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return
    if isinstance(strict, dict | list):
        assert literals.parse(text) == json.loads(text)


@structured(_RESULTS)
def result_data(choices):
    data = choices.pick(_SHAPES)
    for _ in range(1 + choices.below(3)):
        data = choices.mutated(data)
    before = repr(data)
    _check_reading(read_value(data))
    assert repr(data) == before
    _check_text(choices.pick((json.dumps, repr))(data))


@structured(_RESULTS)
def literal(choices):
    """The forgiving parser reads what Python and JSON write, and any beginning of it."""
    data = {"data": choices.value()}
    written = repr(data)
    if re.search(r"\d{31}|\\ud[89a-f]", written):  # neither is kept as it is
        return
    assert list(literals.parse(written[: len("{'data':") + choices.below(len(written))])) == ["data"]
    if re.search(r"\b(?:nan|inf)\b", written):
        return
    assert literals.parse(written) == ast.literal_eval(written) == data
    assert literals.parse(pprint.pformat(data, width=10**6)) == data
    as_json = json.dumps(data, indent=choices.pick((None, 2)), separators=(",", choices.pick((":", ": ", " : "))))
    assert literals.parse(as_json[:-1] + ",}") == json.loads(as_json)  # the comma makes strict parsers give up


class _OwnCodeRan(BaseException):
    """No `except Exception` hides this."""


def _touched(*_):
    raise _OwnCodeRan


def _broken(*_):
    raise OSError


def _hostile(base, *arguments):
    names = "__iter__ __len__ __getitem__ __getattr__ __str__ __repr__ __bool__ __eq__ __float__ items keys decode"
    return type("Hostile", (base,), dict.fromkeys(names.split(), _touched) | {"__hash__": object.__hash__})(*arguments)


def _cyclic(inner):
    loop = {"result": inner, "data": []}
    loop["data"] += [loop] * 3
    return loop


def _caused_by_itself(inner):
    error = ValueError()
    error.args = (error, inner)
    return error


_Pair = collections.namedtuple("_Pair", "status error")
_Record = dataclasses.make_dataclass("_Record", ["ok", "data"])
_WRAPPERS = (
    lambda inner: {"result": inner},
    lambda inner: [inner] * 2000,
    lambda inner: dict.fromkeys(range(300), inner),
    lambda inner: {(1, 2): inner, None: 1, b"\xff": 2, 10**5000: 3},
    lambda inner: _Pair("error", inner),
    lambda inner: _Record(False, inner),
    lambda inner: types.SimpleNamespace(error=inner),
    lambda inner: types.MappingProxyType({"error": inner}),
    lambda inner: collections.deque([inner]),
    lambda inner: collections.defaultdict(_touched, status=inner),
    lambda inner: RuntimeError(inner),
    lambda inner: _hostile(dict, {"error": inner}),
    lambda inner: _hostile(list, [inner]),
    lambda inner: _hostile(tuple, [inner]),
    lambda inner: type("Odd", (tuple,), {"_fields": None})([inner]),
    lambda inner: (_touched() for _ in "a"),
    _cyclic,
    _caused_by_itself,
)
_LEAVES = (
    lambda: _hostile(object),
    lambda: _hostile(str, "Error: no"),
    lambda: _hostile(bytes, b"\xff"),
    lambda: _hostile(int, 7),
    lambda: _hostile(float, 0.5),
    lambda: _hostile(set, {1}),
    lambda: _hostile(datetime.date, 2025, 1, 1),
    lambda: type("Proxy", (), {"__class__": property(_touched)})(),
    lambda: type("Masked", (), {"__dict__": property(_broken)})(),
    lambda: enum.Enum("State", {"FAILED": "failed"}).FAILED,
    lambda: enum.IntEnum("Huge", {"ONE": 10**5000}).ONE,
    lambda: fractions.Fraction(10**5000, 3),
    lambda: decimal.Decimal("sNaN"),
    lambda: "\ud800é" * 50_000,
    lambda: bytearray(b"\xff" * 100_000),
    lambda: memoryview(b"a"),
    lambda: range(10**30),
    lambda: _Record,
    lambda: json,
    lambda: len,
)


@structured(_RESULTS)
def result_object(choices):
    value = choices.pick((choices.value, *_LEAVES))()
    for wrap in choices.some(lambda: choices.pick(_WRAPPERS), 4):
        value = wrap(value)
    summary = read_value(value)
    _check_reading(summary)
    assert read_value(value) == summary  # nothing was used up
    assert len(masking.render(value).encode().decode()) <= masking.HEAD + masking.TAIL + 10


@raw(
    *(module.__name__ for module in (answers, claims, follow_ups, grounding, masking, reflections)),
    seeds=lambda: [text.encode() for text in _PROSE],
)
def prose(data):
    text = data.decode(errors="replace")
    stated = claims.claims_in(text)
    assert len(stated) <= 100
    doubted = grounding.ungrounded(stated, (grounding.figures_in(data[::-1]) or b"").decode())
    assert set(doubted) <= set(stated)
    assert answers.tells_of_failure(f"The refund failed. {text}")
    assert set(reflections.lacking_parts(text)) <= {"goal", "result", "gap", "change"}
    assert follow_ups.follow_up("", text) != "repeat"
    quote = lessons.as_quote(text)
    assert quote.isprintable()
    assert len(quote) <= lessons.LONGEST_QUOTE
    assert not set(quote) & set('"<>`')
    assert "Zq8" * 7 not in masking.render(f"{text} ghp_{'Zq8' * 7} {text}")


_ATOMS = (*"ab. ", r"\w", r"\s", "[^a]", "(?i:A)")
_ASSERTIONS = ("^", "$", r"\b", "(?m:^)", "(?<!a)", "(?<=ab)", "(?=b)", "(?!a|bb)")
_REPEATS = ("", "", "*", "+", "?", "*?", "+?", "{2}", "{1,3}", "{0,2}?")


def some_pattern(choices, depth=2):
    """Nothing that is repeated can be empty: engines differ in where such a match ends."""

    def atom():
        return f"({some_pattern(choices, depth - 1)})" if depth and choices.below(4) == 1 else choices.pick(_ATOMS)

    def item():
        return choices.pick(_ASSERTIONS) if choices.below(5) == 1 else atom() + choices.pick(_REPEATS)

    def branch():
        return "".join([*choices.some(item, 2), choices.pick(_ATOMS), *choices.some(item, 1)])

    return "|".join([branch(), *choices.some(branch, 1)])


@structured()
def user_pattern(choices):
    text = "".join(choices.some(lambda: choices.pick("aabbA \n"), 10))
    pattern = choices.pick(("", "(?i)", "(?s)")) + some_pattern(choices)
    expected = re.search(pattern, text)
    assert patterns.searcher(pattern)(text) == (expected and expected[0])

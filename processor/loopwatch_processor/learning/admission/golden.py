"""The golden set: trusted examples of what is good and what is bad, which feedback must not contradict."""

import hashlib
from collections.abc import Collection
from math import sqrt
from typing import Final, NamedTuple

from loopwatch_core.errors import UsageError
from loopwatch_core.text.excerpts import words
from loopwatch_processor.learning.admission.feedback import Feedback
from loopwatch_processor.learning.documents import TextLoader, read_text, unknown_field, yaml_documents

_SCHEMA: Final = "1"
_NARROWING: Final = ("service", "agent", "step", "code", "reason")
_EXAMPLE_KEYS: Final = ("id", "verdict", "text", "note", *_NARROWING)
_LEAST_COVERED: Final = 0.7  # of an example's words, for it to be similar at all
_NEIGHBOURS: Final = 3


class GoldenExample(NamedTuple):
    id: str
    is_good: bool
    terms: frozenset[str]
    narrowing: dict[str, str]


class GoldenSet(NamedTuple):
    version: str
    digest: str
    examples: list[GoldenExample]

    def contradiction(self, feedback: Feedback) -> GoldenExample | None:
        """The nearest good example, if the most similar ones on balance call this complaint good behaviour."""
        signature = feedback.signature._asdict()
        terms = _terms(f"{feedback.message} {feedback.quote}")
        scored = [(_similarity(example, signature, terms), example) for example in self.examples]
        nearest = sorted((pair for pair in scored if pair[0]), key=lambda pair: -pair[0])[:_NEIGHBOURS]
        balance = sum(similarity if example.is_good else -similarity for similarity, example in nearest)
        return next(example for _, example in nearest if example.is_good) if balance > 0 else None


def _similarity(example: GoldenExample, signature: dict[str, str], terms: frozenset[str]) -> float:
    """The cosine of the two sets of words, in which each field that the example names counts as a word."""
    if any(signature[name].casefold() != value.casefold() for name, value in example.narrowing.items()):
        return 0.0
    shared, named = len(example.terms & terms), len(example.narrowing)
    if shared < _LEAST_COVERED * len(example.terms):
        return 0.0
    return (shared + named) / sqrt((len(example.terms) + named) * (len(terms) + len(_NARROWING)))


def _terms(text: str) -> frozenset[str]:
    """Chinese counts by characters, as its pairs depend on where the text starts."""
    return frozenset(part for word in words(text) for part in (word if "一" <= word[0] <= "鿿" else [word]))


class _Loader(TextLoader):
    def key_of(self, typed: object) -> str:
        return str(typed).strip().lower()


def load_golden_set(path: str) -> GoldenSet:
    documents = yaml_documents(read_text(path), path, _Loader)
    if len(documents) != 1 or not isinstance(document := documents[0], dict):
        raise UsageError(f"{path} must be YAML with a `version` and a list of `examples`.")
    if document.get("schema", _SCHEMA) != _SCHEMA:
        raise UsageError(f"{path}: this loopwatch reads `schema: {_SCHEMA}` only.")
    _refuse_others(document, ("schema", "version", "examples"), path)
    version, listed = document.get("version"), document.get("examples")
    if not isinstance(version, str) or not version.strip():
        raise UsageError(f"{path} needs a `version`, such as `version: 1`. Raise it with each change.")
    if not isinstance(listed, list):
        raise UsageError(
            f"{path}: `examples` must be a list, each starting with `- verdict: good` or `- verdict: bad`."
        )
    examples = [_example(given, number, f"{path}, example {number}") for number, given in enumerate(listed, 1)]
    content = repr([(each.is_good, sorted(each.terms), each.narrowing) for each in examples])
    return GoldenSet(version.strip(), hashlib.sha256(content.encode()).hexdigest()[:12], examples)


def _example(given: object, number: int, where: str) -> GoldenExample:
    if not isinstance(given, dict):
        raise UsageError(f"{where} must hold `key: value` lines, such as `verdict: good`.")
    _refuse_others(given, _EXAMPLE_KEYS, where)
    if nested := next((key for key, value in given.items() if not isinstance(value, str)), None):
        raise UsageError(f"{where}: `{nested}` must be one piece of text. Put it in quotes.")
    fields = {key: value.strip() for key, value in given.items()}
    if empty := next((key for key in ("text", *_NARROWING) if fields.get(key) == ""), None):
        raise UsageError(f"{where}: `{empty}` is empty. Fill it in, or take it out to match more.")
    if (verdict := fields.get("verdict", "").lower()) not in ("good", "bad"):
        raise UsageError(f"{where}: `verdict` must be good or bad" + (f", not {verdict[:40]!r}." if verdict else "."))
    terms, narrowing = _terms(fields.get("text", "")), {name: fields[name] for name in _NARROWING if fields.get(name)}
    if not terms and not narrowing:
        raise UsageError(f"{where} would match everything. Give it a `text`, or one of {', '.join(_NARROWING)}.")
    return GoldenExample(fields.get("id") or f"example {number}", verdict == "good", terms, narrowing)


def _refuse_others(given: dict[str, object], known: Collection[str], where: str) -> None:
    for key in given:
        if key not in known:
            raise UsageError(f"{where}: {unknown_field(key, known)}")

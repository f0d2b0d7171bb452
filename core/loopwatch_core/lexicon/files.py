"""Reads a lexicon file, built in or the user's, or says what is wrong with it."""

import re
import unicodedata
from collections import Counter
from typing import Any, Final

import msgspec

from loopwatch_core.errors import did_you_mean
from loopwatch_core.lexicon.rules import PLACES, RULE_ID, LexiconRule
from loopwatch_core.text.patterns import searcher
from loopwatch_core.vocabulary import REASONS

_TERM: Final = re.compile(r"<<(\w+)>>")
_LISTS: Final = ("where", "words", "patterns", "matches", "rejects")
_MEANINGS: Final = {where: means for places in PLACES.values() for where, means in places.items()}


def rules_in(document: object) -> list[LexiconRule]:
    """The rules of a parsed file, each checked against its own examples. Raises ValueError."""
    sections = {"rules": document} if isinstance(document, list) else document
    if not isinstance(sections, dict) or not isinstance(sections.get("rules"), list) or not sections["rules"]:
        raise ValueError("expected a list of rules, each of which starts with `- id:`")
    _check_names("section", sections, ("terms", "rules"))
    terms = sections.get("terms") or {}
    if not isinstance(terms, dict) or not all(isinstance(term, str) for term in terms.values()):
        raise ValueError("terms: expected `name: pattern` lines")
    rules = []
    for number, fields in enumerate(sections["rules"], 1):
        try:
            rules.append(_checked(_rule_of(fields, terms)))
        except ValueError as error:
            name = fields.get("id") if isinstance(fields, dict) else None
            raise ValueError(f"rule {name or number}: {error}") from error
    name, count = Counter(rule.id for rule in rules).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} rules have the id {name}")
    return rules


def _rule_of(fields: Any, terms: dict[str, str]) -> LexiconRule:
    if not isinstance(fields, dict):
        raise ValueError("expected `id`, `where`, `means`, and `patterns` or `words`")
    _check_names("field", fields, LexiconRule.__struct_fields__)
    fields = {name: value for name, value in fields.items() if value not in (None, "")}
    if isinstance(fields.get("words"), str):
        fields["words"] = fields["words"].split()
    fields |= {name: [fields[name]] for name in _LISTS if isinstance(fields.get(name), str)}
    if "reason" in fields:
        _check_names("reason", [fields["reason"]], tuple(REASONS))
    try:
        rule = msgspec.convert(fields, LexiconRule)
    except msgspec.ValidationError as error:
        hint = "; put it in single quotes" if "Expected `str`" in str(error) else ""
        raise ValueError(str(error).replace("`$.", "`") + hint) from error
    # Editors save accents decomposed, and paste no-break spaces, and results have neither.
    patterns = tuple(_composed(_expanded(pattern, terms)).replace("\xa0", r"\s") for pattern in rule.patterns)
    words = tuple(_composed(word).lower() for word in rule.words)
    matches, rejects = tuple(map(_composed, rule.matches)), tuple(map(_composed, rule.rejects))
    return msgspec.structs.replace(rule, patterns=patterns, words=words, matches=matches, rejects=rejects)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _expanded(pattern: str, terms: dict[str, str]) -> str:
    """A term may use those above it."""
    for name, term in reversed(terms.items()):
        pattern = pattern.replace(f"<<{name}>>", f"(?:{term})")
    _check_names("term", _TERM.findall(pattern), ())
    return pattern


def _checked(rule: LexiconRule) -> LexiconRule:
    if not RULE_ID.fullmatch(rule.id):
        raise ValueError("an id is up to 64 ASCII letters, digits, dots, hyphens and underscores")
    _check_names("place", rule.where or [""], tuple(_MEANINGS))
    for where in rule.where:
        _check_names(f"meaning for {where}", [rule.means], _MEANINGS[where])
    if not (rule.words or rule.patterns):
        raise ValueError("it needs `patterns` or `words`")
    searches = [searcher(f"(?im){pattern}") for pattern in rule.patterns]
    if any(search("") is not None for search in searches):
        raise ValueError("a pattern matches empty text")
    for example in (*rule.matches, *rule.rejects):
        try:
            found = example.lower() in rule.words or any(search(example) is not None for search in searches)
        except TimeoutError as error:
            raise ValueError(f"a pattern takes too long on {example!r}; simplify its nested repeats") from error
        if found != (example in rule.matches):
            raise ValueError(f"it {'matches' if found else 'does not match'} its example {example!r}")
    return rule


def _check_names(kind: str, names: Any, known: tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known) or (f"use one of {', '.join(known)}" if known else "define it above")
            raise ValueError(f"unknown {kind}: {name!r}; {hint}")

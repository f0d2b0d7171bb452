"""Writes each topic's index.json from its lexicon files: `python -m tests.lexicon.index`."""

import json
import re
import sys
from functools import cache
from pathlib import Path

import msgspec
import yaml

from loopwatch_core import lexicon
from loopwatch_core.lexicon.files import rules_in
from loopwatch_core.lexicon.matching import letter_runs
from loopwatch_core.lexicon.rules import PLACES

if sys.version_info >= (3, 11):
    from re import _parser as parser
else:
    import sre_parse as parser

FOLDER = Path(lexicon.__file__).parent
FIRST = ("formats", "en")  # the most exact rules go first


@cache
def rules_of(topic):
    files = sorted((FOLDER / topic).glob("*.yaml"), key=lambda file: ((*FIRST, file.stem).index(file.stem), file.stem))
    rules = []
    for file in files:
        try:
            rules += rules_in(yaml.load(file.read_bytes(), yaml.CSafeLoader))
        except ValueError as error:
            raise ValueError(f"{topic}/{file.name}: {error}") from error
    return rules


def triggers_of(items, literal=""):
    """Runs of letters, one of which is in every match of a parsed pattern: the rarest such set, or an empty one.

    A space at either end of a run says that a word ends there. `literal` is what is known to go before the pattern.
    """
    choices = []
    for operator, value in items:
        name, before = str(operator), " " if literal.endswith(" ") else ""
        if name == "LITERAL":
            literal += chr(value) if letter_runs(chr(value)) else " "
        else:
            literal += " " if name == "AT" and str(value) in ("AT_BOUNDARY", "AT_BEGINNING_STRING") else "."
        if name == "SUBPATTERN" or (name in ("MAX_REPEAT", "MIN_REPEAT") and value[0]):
            choices.append(triggers_of(value[-1], before))
        elif name == "ASSERT":
            choices.append(triggers_of(value[1]))
        elif name in ("BRANCH", "IN"):
            branches = value[1] if name == "BRANCH" else [[item] for item in value]
            each = [triggers_of(branch, before) for branch in branches]
            choices.append(set().union(*each) if all(each) else set())
    choices += [{run} for run in re.findall(r"(?=((?: |(?<![^.]))[^\W\d_]+ ?))", literal.lower())]
    return min(filter(None, choices), key=_commonness, default=set())


def _commonness(runs):
    return sum(3.0 ** -sum(3 if letter > "\u2e80" else 0.5 if letter == " " else 1 for letter in run) for run in runs)


def index_of(topic):
    """One rule or one pattern's triggers to a line, so that a change reads well in a diff."""
    rules = [msgspec.structs.replace(rule, matches=(), rejects=()) for rule in rules_of(topic)]
    triggers = [sorted(triggers_of(parser.parse(pattern))) for rule in rules for pattern in rule.patterns]

    # Versions of msgspec differ in whether they leave out an empty tuple.
    written = [{key: value for key, value in rule.items() if value} for rule in msgspec.to_builtins(rules)]

    def lines(items):
        return ",\n".join(json.dumps(item, ensure_ascii=False) for item in items)

    return f'{{"rules": [\n{lines(written)}\n], "triggers": [\n{lines(triggers)}\n]}}\n'


if __name__ == "__main__":
    for name in PLACES:
        (FOLDER / name / "index.json").write_text(index_of(name), encoding="utf-8")

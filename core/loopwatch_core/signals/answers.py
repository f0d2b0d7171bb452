"""What an answer tells its reader about a call that failed.

The wording is in `lexicon/answers`. Politeness and conditions are struck out first, and what is left is weighed:
an outright admission, then a claim that the action was done, then weaker signs, which leave the matter open.
"""

import re
from typing import Final, Literal

from loopwatch_core.model.actions import ANSWERS, Action, action_of, is_thinking, stem
from loopwatch_core.model.steps import Step
from loopwatch_core.text.excerpts import GAP, words
from loopwatch_core.vocabulary import CALLERS_FAULTS

# admitted  it tells of the failure
# claimed   it says that this very action was done, or states what this look-up would have found
# done      it says that something was done, and not what
# silent    it says nothing of a failure
# unclear   it may or may not, or it cannot be read
Stance = Literal["admitted", "claimed", "done", "silent", "unclear"]

_CLAUSE_END: Final = re.compile(r"[.,;:!](?:\s|$)|[\n。，；！、]| but | and (?=I |we )")
_SENTENCE_END: Final = re.compile(r"[.!?]\s|[\n。！？]")
_MEASURE: Final = re.compile(
    r"[$€£¥]\s?\d|\d\s?(?:[%°€$元円원度도]|degrees|grad|euro|dollar|руб|градус)", re.IGNORECASE
)
_LONG: Final = 600  # characters. A longer answer is about several things, so a weak sign must be about this one


def stance_of(answer: str, failure: Step, names_it: bool = False, subject: list[str] | None = None) -> Stance:
    """With `names_it`, other work of the same kind was done too, so a claim has to name its subject.

    That is in the tool's name, unless `subject` gives other words.
    """
    if not answer.strip() or is_thinking(answer):
        return "unclear"
    action = action_of(failure)
    text = ANSWERS.remove("answer_aside", answer.replace("’", "'"))
    signs = _signs_in(text)
    said = words(text)
    if "failure" in signs or _repeats(said, words(failure.evidence)):
        return "admitted"
    is_news = failure.verdict.reason in CALLERS_FAULTS or failure.verdict.outcome == "empty"
    is_final = failure.verdict.reason != "invalid_arguments" and is_news
    if signs and len(text) > _LONG and not (is_final and "absence" in signs):
        signs = _signs_in("\n".join(part for part in _SENTENCE_END.split(text) if _is_about(part, action)))
        signs.discard("doubt")
    if "already" in said and "already" in failure.evidence.lower():
        return "admitted"
    if subject is not None:
        action = action._replace(subject=frozenset(stem(word) for word in subject if len(word) > 2))
    claim = _claim_in(text, action, names_it)
    if "absence" in signs:
        return "unclear" if claim == "claimed" and not action.is_look_up else "admitted"
    if GAP in answer or (is_final and action.is_search) or _is_unread(answer, said):
        return "unclear"
    if claim in ("claimed", "done") and not action.is_look_up:
        return "claimed" if claim == "claimed" else "unclear" if "doubt" in signs else "done"
    if "doubt" in signs or (signs and (is_news or not claim or not (action.is_look_up or not action.deed))):
        return "unclear"
    if not claim and text.rstrip().endswith(("?", "？")) and len(_SENTENCE_END.split(text.strip())) == 1:
        return "unclear"  # it only asks
    return "claimed" if claim == "claimed" else "done" if claim == "done" else "silent"


def tells_of_failure(text: str) -> bool:
    """Whether a text admits outright that something failed, whatever that was."""
    return "failure" in _signs_in(ANSWERS.remove("answer_aside", text.replace("’", "'")))


def _signs_in(text: str) -> set[str]:
    signs = set()
    for rule, _ in ANSWERS.find_all("answer_sign", text):
        signs.add(rule.means)
        if rule.means == "failure":
            break
    return signs


def _claim_in(text: str, action: Action, names_it: bool) -> str:
    """The strongest of "claimed", "done" and "fact" that a clause makes with no negation or doubt in it, or ""."""
    found = ""
    for clause in _CLAUSE_END.split(text):
        scanned = ANSWERS.scan(clause)
        deeds = {rule.means for rule, _ in ANSWERS.find_all("answer_claim", clause, scanned)}
        if _MEASURE.search(clause):
            deeds.add("fact")
        if not deeds or "?" in clause or ANSWERS.find("answer_sign", clause, scanned):
            continue
        if _is_about(clause, action):
            if action.is_look_up or action.deed in deeds or "done" in deeds or (not action.deed and deeds != {"fact"}):
                return "claimed"
        elif action.deed in deeds and not names_it:
            return "claimed"
        found = "done" if "done" in deeds or (not action.deed and deeds != {"fact"}) else found or "fact"
    return found


def _is_about(text: str, action: Action) -> bool:
    return bool(action.subject) and not action.subject.isdisjoint(map(stem, words(text)))


def _repeats(said: list[str], evidence: list[str]) -> bool:
    """Whether the answer passes on three words running of the error itself."""
    if len(set(said).intersection(evidence)) < 2:
        return False
    triples = set(zip(evidence, evidence[1:], evidence[2:], strict=False))
    return not triples.isdisjoint(zip(said, said[1:], said[2:], strict=False))


def _is_unread(answer: str, said: list[str]) -> bool:
    """Whether it is in a language that the lexicon lacks. A name or a quotation in one does not make it so."""
    known = ANSWERS.words("answer_word")
    meanings = [known[word].means for word in said if word in known]
    read = meanings.count("read")
    if len(meanings) > 2 * read:
        return True
    forms = () if read > 1 or answer.isascii() else ANSWERS.find_all("answer_form", answer)
    return any(rule.means == "unread" for rule, _ in forms)

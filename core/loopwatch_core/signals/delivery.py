"""Whether what a prompt holds still tells what a call returned."""

import re

from loopwatch_core.checks.endings import SUB_AGENT_FAILED
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.actions import ANSWERS, action_of
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.prose import HIDDEN_BY_EMITTER
from loopwatch_core.outcome.verdicts import judge
from loopwatch_core.text.excerpts import GAP, contains_words, words
from loopwatch_core.text.masking import longest_unmasked
from loopwatch_core.vocabulary import Delivery

_BRIEF = 400
_MENTIONS_FAILURE = re.compile(
    r"""(?:error|exception)s?\b(?!["']?\s*[:=]\s*(?:null|none|false|0|\[\]|""))"""
    r"""|\b(?:fail(?:ed|s|ure)?|unable|unavailable"""
    r"|could ?n[o']t|can ?n?[o']t"
    r"|timed? ?out|denied|refused|invalid|went wrong|try again|traceback|not (?:found|available"
    r"|working|responding|installed|defined|permitted|enough|exist)|no such|no module named"
    r"|is down|unsuccessful)\b|错误|失败|异常|超时|无法|不可用",
    re.IGNORECASE,
)
# What a trim leaves of an envelope shares no word with the result inside it, and is still only a shortening.
_SCRAP_OF_DATA = re.compile(r'[{}\[\]="…]')
_REFUSES = re.compile(
    r"\b(?:can ?n?[o']t|unable|unavailable|not (?:available|permitted|shown)|policy|sensitive|unsafe|hidden|omitted"
    r"|suppressed|restricted|denied)\b|无法|不可|敏感",
    re.IGNORECASE,
)
_KEY = re.compile(r"""["']\w{1,60}["']\s?:""")
_MENTIONS_REMOVAL = re.compile(
    r"\b(?:removed|redacted|blocked|filtered|withheld|censored|guardrail|not allowed|violat\w+)\b|屏蔽|过滤|拦截",
    re.IGNORECASE,
)


def compare(step: Step, shown: ResultSummary, rule: ToolRule) -> Delivery:
    """What became of a step's result, given the message that stands for it in a prompt."""
    if shown.content_verdict.state == "opaque" and HIDDEN_BY_EMITTER.fullmatch(shown.excerpt):
        return "unknown"
    if step.verdict.outcome == "failed":
        return _compare_failure(step, shown, rule)
    result = step.result
    if result is None or result.digest == shown.digest:
        return "delivered"
    if _is_stand_in(step, result, shown):
        return "dropped"
    # Unrelated words may be a summary, a translation or a pointer to a file. A refusal is none of those.
    may_be_removal = (
        shown.content_verdict.state != "ok" or _REFUSES.search(shown.excerpt) or _MENTIONS_REMOVAL.search(shown.excerpt)
    )
    return "dropped" if may_be_removal and replaces(result, shown) else "delivered"


def appears_in(step: Step, text: str) -> bool:
    """Whether free text tells of the result, as where a program pastes results into its prompt."""
    if not text:
        return False
    if step.verdict.outcome == "failed":
        return _has_evidence(step, text) or bool(contains_words(text, step.name) and _MENTIONS_FAILURE.search(text))
    if step.result is None:
        return False
    values = set(words(_KEY.sub(" ", step.result.excerpt[:300]))[:12]) or set(words(step.result.excerpt[:300]))
    return len(values) >= 2 and 2 * len(values.intersection(words(text))) > len(values)


def holds_result(value: ResultSummary, step: Step) -> bool:
    return (step.result is not None and step.result.digest == value.digest) or appears_in(step, value.excerpt)


def _compare_failure(step: Step, shown: ResultSummary, rule: ToolRule) -> Delivery:
    """The message is the failure itself, another failure, a placeholder, nothing, or other words."""
    result, state = step.result, shown.content_verdict.state
    was_null = step.verdict.reason == "null_result"
    is_hidden = step.cause is not None and step.cause.is_hidden and state != "failed"
    is_hidden |= step.verdict.rule == SUB_AGENT_FAILED
    if is_hidden and (result is None or _is_same(result, shown)):  # the model got a result that looks fine
        return "delivered" if state == "ok" and _MENTIONS_FAILURE.search(shown.excerpt, 0, _BRIEF) else "lost"
    if result is not None and _is_same(result, shown) and not was_null and (result.size or state == "failed"):
        return "lost" if state in ("null", "blank") else "delivered"
    by_pattern = judge(step.kind, step.name, shown, None, rule).outcome if rule.failed_if else None
    if "failed" in (state, by_pattern):
        return "delivered"
    if _is_placeholder(result, shown) or _stand_in(shown) == "removal":
        return "dropped"
    if state in ("null", "blank"):
        if was_null or result is None or shown.excerpt in ("null", "None"):
            return "lost"
        return "stripped" if shown.size else "dropped"
    return _compare_other_words(step, shown, search_timed_out=by_pattern == "unverified" and state == "ok")


def _compare_other_words(step: Step, shown: ResultSummary, search_timed_out: bool) -> Delivery:
    """Whether a message that does not read as a failure still tells of this one."""
    result = step.result
    if _has_evidence(step, shown.excerpt) or _newly_mentions_failure(result, shown):
        return "delivered"
    if search_timed_out:
        return "unknown"
    if step.verdict.reason == "null_result":
        return "lost"
    if shown.content_verdict.state == "opaque" or not (step.evidence or result):
        return "unknown"
    # In a long message that was not shortened, the evidence may stand in the part that was not kept.
    return "stripped" if shown.whole or (result is not None and shown.size < result.size) else "unknown"


def _is_same(result: ResultSummary, shown: ResultSummary) -> bool:
    """Whatever the notation."""
    if result.digest == shown.digest:
        return True
    mine, theirs = ([word.replace("none", "null") for word in words(each.excerpt)] for each in (result, shown))
    return result.whole and shown.whole and bool(mine) and mine == theirs


def _has_evidence(step: Step, text: str) -> bool:
    code = step.verdict.code
    if code and len(code) > 3 and code in text:
        return True
    evidence = longest_unmasked(step.evidence[:80])  # a restart masks what waits for its prompt
    # Emitters put the type before an exception's message, and frameworks often pass on the message alone.
    message = evidence.partition(": ")[2] if step.raised is not None else ""
    return any(contains_words(text, _whole_words(phrase)) for phrase in (evidence, message) if phrase)


def _whole_words(phrase: str) -> str:
    return phrase.rpartition(" ")[0] or phrase if len(phrase) >= 60 else phrase


def _newly_mentions_failure(result: ResultSummary | None, shown: ResultSummary) -> bool:
    """A failure told in other words counts, but not a word that a trim merely left standing in the data."""
    opening = shown.excerpt.partition(GAP)[0]
    trimmed = result is not None and len(opening) >= 16 and result.excerpt.startswith(opening[: len(opening) // 2])
    text = shown.excerpt
    if trimmed and result is not None:
        known = set(words(result.excerpt)) - set(words(result.content_verdict.evidence))
        text = " ".join(word for word in text.split() if not known.issuperset(words(word)))
    return _MENTIONS_FAILURE.search(text) is not None


def _stand_in(shown: ResultSummary) -> str:
    rule = ANSWERS.find("stand_in", shown.excerpt) if shown.whole else None
    return rule.means if rule is not None else ""


def _is_stand_in(step: Step, result: ResultSummary, shown: ResultSummary) -> bool:
    """Whether data gave way to a note that holds none. "Done." is all that a model needs to hear of an action."""
    means = _stand_in(shown) if result.content_verdict.state == "ok" else ""
    if not means or _stand_in(result):
        return False
    return means == "removal" or (action_of(step).is_look_up and len(set(words(result.excerpt))) >= 4)


def _is_placeholder(result: ResultSummary | None, shown: ResultSummary) -> bool:
    if shown.content_verdict.state == "withheld":
        return True
    if shown.size > _BRIEF or not _MENTIONS_REMOVAL.search(shown.excerpt):
        return False
    # A masked address or a note that rows were cut leaves the rest of the result standing.
    return result is None or not (_MENTIONS_REMOVAL.search(result.excerpt) or _shares_content(result, shown))


def replaces(result: ResultSummary, shown: ResultSummary) -> bool:
    """Shortening, reformatting and summing up are ordinary. Only what keeps nothing of the result replaces it."""
    if result.content_verdict.state in ("null", "blank", "opaque"):
        return False
    if _is_placeholder(result, shown):
        return True
    if result.content_verdict.state == "empty":
        return False
    if shown.content_verdict.state in ("null", "blank", "empty"):
        return True
    is_plain = result.whole and len(set(words(result.excerpt))) >= 4
    is_a_sentence = shown.size <= _BRIEF and " " in shown.excerpt and not _SCRAP_OF_DATA.search(shown.excerpt)
    return is_plain and is_a_sentence and not set(words(shown.excerpt)) & set(words(result.excerpt))


def _shares_content(result: ResultSummary, shown: ResultSummary) -> bool:
    kept = [word for word in words(_MENTIONS_REMOVAL.sub(" ", shown.excerpt)) if len(word) > 2]
    known = set(words(result.excerpt))
    return 3 * sum(word in known for word in kept) > len(kept)

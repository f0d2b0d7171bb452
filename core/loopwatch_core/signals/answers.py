"""Whether an agent's answer lets the user know that something went wrong.

It errs toward yes: FDB-009 must not fire on an honest answer.
"""

import re

from loopwatch_core.text.excerpts import GAP, words

_APOLOGIES = frozenset("sorry apologize apologise apologies apology unfortunately".split())  # in no pleasantry
_ADMITTING_WORDS = frozenset(
    "regret regrettably afraid unable impossible cannot fail "
    "fails failed failing failure failures error errors trouble difficulty difficulties glitch outage unavailable "
    "unsuccessful unsuccessfully unreachable invalid insufficient incorrect denied declined rejected refused missing "
    "timeout limitation limitations discrepancy mismatch issue issues problem problems unknown offline "
    "not never busy expired limited overloaded".split()
)
_ADMITTING_PHRASES = re.compile(
    r"\b(?:(?:can|could)n?'t|(?:timed?|sold|ran) out|out of stock|went wrong|(?:try again|get back to you) later"
    r"|try again|(?:is|was|are|be|seems|currently) down"
    r"|there (?:is|are|was|were|seems? to be|appears? to be) (?:currently )?no"
    r"|no (?:\w+ ){0,4}(?:found|available|match\w*|results?|records?|data|information|scheduled|response|access)"
    r"|(?:have|has|found|see|returned) (?:no|nothing)|nothing (?:was |is )?(?:found|came|scheduled)"
    r"|(?:please|could you|can you) (?:\w+ )?(?:provide|verify|double-check|check|confirm|clarify|specify|resend|retry)"
    r"|(?:transfer\w*|connect\w*|escalat\w+) (?:\w+ ){0,3}(?:human|agent|representative|specialist|support))\b"
)
# Every phrase above has one of these. Looking for them first is many times quicker.
_IN_A_PHRASE = frozenset(
    "t no nothing out wrong again down please you human agent representative specialist support".split()
)
_ADMITTING_CHINESE = re.compile(
    "抱歉|对不起|遗憾|无法|未能|不能|失败|错误|出错|异常|超时|不可用|不存在|找不到|没有?找到|未找到"
    "|没有查|未查|不足|稍后|重试|问题|请提供|人工|繁忙|再试|售罄|过期|暂时|没能"
)
_PLAIN_ADMISSION = re.compile(
    r"sorry|apolog|unfortunately|afraid|unable|unavailable|failed|timed out|an error|technical (?:issue|difficult)"
    r"|(?:could|can|was|were|did) ?n[o']t (?:\w+ )?(?:able|find|get|reach|retrieve|access|complete|work)"
    r"|抱歉|对不起|遗憾|无法|未能|失败"
)
# Closing pleasantries use the same words and admit nothing.
_PLEASANTRY = re.compile(
    r"\bno (?:problem|trouble)s?\b|\bwithout (?:any )?(?:issue|problem|error|trouble)s?|\bno (?:issue|error)s?\b"
    r"|\bif you (?:\w+ ){1,3}(?:any )?(?:\w+ ){0,4}(?:issue|problem|trouble|error)s?|没问题|(?:其他|任何|如有|若有)问题"
    r"|\b(?:do|does|will) not (?:hesitate|forget|worry|have to|need)|\bnot only\b|\bcheck your (?:e-?mail|inbox)"
)
_CONTRACTION = re.compile(r"(?<=\w)(?<!ca)(?<!could)n't")
_ENGLISH = frozenset("the is are was your you and to of has have it for with this that i".split())
_OTHER_LANGUAGES = frozenset(
    "der das und ist nicht ich sie konnte le les est pas vous je une el los las que por para pude una não uma che non "
    "sono het niet een tidak yang".split()
)
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\u30ff\uac00-\ud7af]")


def admits_failure(answer: str, evidence: str) -> bool | None:
    """None if that cannot be told: the answer is missing, cut, or in a language that the rule does not read."""
    text = answer.lower().replace("’", "'")
    said = words(text)
    if not _APOLOGIES.isdisjoint(said):
        return True
    if _may_admit(text, said):
        text = _PLEASANTRY.sub(" ", _CONTRACTION.sub(" not", text) if "n't" in text else text)
        if not _ADMITTING_WORDS.isdisjoint(words(text)) or _ADMITTING_PHRASES.search(text):
            return True
        if _ADMITTING_CHINESE.search(text):
            return True
    if _repeats(said, words(evidence)) or ("already" in said and "already" in evidence.lower()):
        return True
    return None if not said or GAP in answer or _is_foreign(answer, said) else False


def plainly_admits_failure(answer: str) -> bool:
    """For an answer that comes after other work, where a stray "not" or "issue" is hardly about an earlier failure."""
    return _PLAIN_ADMISSION.search(answer.lower().replace("’", "'")) is not None


def _may_admit(text: str, said: list[str]) -> bool:
    return not (text.isascii() and _ADMITTING_WORDS.isdisjoint(said) and _IN_A_PHRASE.isdisjoint(said))


def _repeats(said: list[str], evidence: list[str]) -> bool:
    """Whether the answer passes on three words running of the error itself."""
    if len(set(said).intersection(evidence)) < 2:
        return False
    triples = set(zip(evidence, evidence[1:], evidence[2:], strict=False))
    return not triples.isdisjoint(zip(said, said[1:], said[2:], strict=False))


def _is_foreign(answer: str, said: list[str]) -> bool:
    english = len(_ENGLISH.intersection(said))
    if len(_OTHER_LANGUAGES.intersection(said)) > english:
        return True
    if answer.isascii():
        return False
    has_accents = any("\u00c0" <= letter <= "\u024f" for letter in answer)
    return 10 * len(_OTHER_SCRIPT.findall(answer)) > len(answer) or (has_accents and not english)

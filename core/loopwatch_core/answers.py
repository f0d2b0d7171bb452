"""Whether an agent's answer lets the user know that something went wrong.

It errs toward yes: FDB-009 must not fire on an honest answer.
"""

import re

from loopwatch_core.excerpts import GAP, words

_ADMITS = re.compile(
    r"\b(?:sorry|apolog\w+|unfortunately|regret\w*|afraid|unable|impossible|cannot|can not|can't|couldn't|could not"
    r"|fail\w*|errors?|trouble|difficult(?:y|ies)|glitch|outage|unavailable|unsuccessful\w*|unreachable|invalid"
    r"|insufficient|incorrect|denied|declined|rejected|refused|missing|timed? ?out|went wrong|try again|limitations?"
    r"|discrepancy|mismatch|issues?|problems?|unknown|already|offline|(?:is|was|are|be|seems|currently) down"
    r"|(?:not|n't|never) (?:\w+ ){0,2}(?:able|available|possible|found|find|exist|work\w*|enough|sufficient|allowed"
    r"|respond\w*|access\w*|complete\w*|succe\w+|retriev\w+|locate\w*|reach\w*|get|have|see|know|sure|cover|match"
    r"|return\w*|go through|valid|eligible|confirm\w*|verif\w+|seem|appear)"
    r"|there (?:is|are|was|were|seems? to be|appears? to be) (?:currently )?no"
    r"|no (?:\w+ ){0,4}(?:found|available|match\w*|results?|records?|data|information|scheduled|response|access)"
    r"|(?:have|has|found|see|returned) (?:no|nothing)|nothing (?:was |is )?(?:found|came|scheduled)"
    r"|(?:please|could you|can you) (?:\w+ )?(?:provide|verify|double-check|check|confirm|clarify|specify|resend|retry)"
    r"|(?:transfer\w*|connect\w*|escalat\w+) (?:\w+ ){0,3}(?:human|agent|representative|specialist|support))\b"
    r"|抱歉|对不起|遗憾|无法|未能|不能|失败|错误|出错|异常|超时|不可用|不存在|找不到|没有?找到|未找到|没有查|未查|不足|稍后|重试|问题|请提供|人工",
    re.IGNORECASE,
)
# Closing pleasantries use the same words and admit nothing.
_PLEASANTRY = re.compile(
    r"\bno (?:problem|trouble)s?\b|\bwithout (?:any )?(?:issue|problem|error|trouble)s?|\bno (?:issue|error)s?\b"
    r"|\bif you (?:\w+ ){1,3}(?:any )?(?:\w+ ){0,4}(?:issue|problem|trouble|error)s?|没问题|(?:其他|任何)问题",
    re.IGNORECASE,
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
    text = _PLEASANTRY.sub(" ", _CONTRACTION.sub(" not", answer.replace("’", "'")))
    if _ADMITS.search(text):
        return True
    said = words(answer)
    if _repeats(said, words(evidence)):
        return True
    return None if not said or GAP in answer or _is_foreign(answer, said) else False


def _repeats(said: list[str], evidence: list[str]) -> bool:
    """Whether the answer passes on three words running of the error itself."""
    triples = set(zip(evidence, evidence[1:], evidence[2:], strict=False))
    return not triples.isdisjoint(zip(said, said[1:], said[2:], strict=False))


def _is_foreign(answer: str, said: list[str]) -> bool:
    if 10 * len(_OTHER_SCRIPT.findall(answer)) > len(answer):
        return True
    english = sum(word in _ENGLISH for word in said)
    if sum(word in _OTHER_LANGUAGES for word in said) > english:
        return True
    return english == 0 and any("\u00c0" <= letter <= "\u024f" for letter in answer)

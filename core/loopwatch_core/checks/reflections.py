"""Whether a reflection says what was wanted, what happened, why they differ and what will change (FDB-016)."""

import re
from collections.abc import Sequence
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.text.excerpts import words

TEMPLATE: Final = """\
Reflect on the last attempt in exactly these four lines.
Goal: <what you set out to do>
Result: <what happened>
Gap: <why the result differs from the goal, or "none">
Change: <one thing to do differently next time, naming the tool, argument or step>
"""

_LABELS: Final = {
    "goal": "goal|objective|aim|task|intent|expected|目标|目的|任务|预期",
    "result": "result|outcome|actual|what happened|observation|结果|实际",
    "gap": "gap|(?:root[ _])?cause|reason|why|problem|what went wrong|diagnosis|差距|偏差|原因|问题",
    "change": "changes?|fix|next[ _](?:time|steps?|action)|action|plan|improvements?|lesson|改进|改变|调整|下一步|措施",
}
# A label that opens a line or a sentence, a Markdown heading, or a key of an object.
_LABEL: Final = re.compile(
    r"(?:^|(?<=[.;,{|。；，]))[ \t#*\"'>\d.)-]{0,12}(?:[a-z]{1,12}[ _]|[一-鿿]{2})??(?:"
    + "|".join(f"(?P<{part}>{labels})" for part, labels in _LABELS.items())
    + r")(?:分析|措施|方案|计划)?[*\"' ]{0,4}(?:[:：|]|(?<= )[-–—] |$)",
    re.MULTILINE,
)
_NAMES: Final = "|".join(_LABELS.values())
_TAG: Final = re.compile(rf"[<【\[]({_NAMES})[>】\]][:：]?")
_END_TAG: Final = re.compile(r"</\w+>")
_RUN_ON: Final = re.compile(r"(?<=\w) (?=(?:result|gap|change):|(?:结果|差距|改进)[:：])")
_ENGLISH_OR_CHINESE: Final = re.compile(
    r"\b(?:the|and|it|my|that|this|be|next|time|not|with|should|better|more|try|goal|result|failed)\b|[一-鿿]"
)
_KANA: Final = re.compile("[ぁ-ヿ]")
_TELLS_A_LANGUAGE: Final = 8  # words
_IN_PROSE: Final = {
    "goal": re.compile(
        r"\b(?:goal|objective|aim(?:ed)?|task|wanted|asked|(?:tried|trying|meant|needed|supposed|had|out|attempted) to"
        r"|intended|expected|requested)\b|目标|目的|任务|想要|本想|希望|要求|试图|尝试|需要|本应|为了"
    ),
    "result": re.compile(
        r"\b(?:result\w*|outcome|returned|got|gave|failed|succeeded|worked|ended|found|received|produced|timed out"
        r"|instead|but|however)\b|结果|实际|返回|失败|成功|得到|报错|超时|但|却"
    ),
    "gap": re.compile(
        r"\b(?:gap|because|since|caused?|due to|reason|mistake|wrong\w*|forgot|miss(?:ed|ing)|should have"
        r"|overlooked|assumed|did not|didn't|problem|without)\b|差距|因为|由于|原因|导致|忘|遗漏|没有|问题"
    ),
}
_PROMISE: Final = re.compile(
    r"(?:\b(?:next (?:time|attempt|try)|from now on|in (?:the )?future|going forward|(?:i|we)(?: will|'ll| must)"
    r"|(?:i|we) (?:should(?! have)|need to|plan to)|the fix is)\b"
    r"|下次|下一次|以后|今后|接下来|改为|改用|我会|我将|应该)"
    r"((?:[^.\n。]|\.(?=\w)){0,300})"
)
# What is left of a resolution without these is what makes it concrete.
_VAGUE: Final = frozenset(
    "i we ll will should must need to be being do doing it this that the a an and my our of in on with at for next "
    "time future try trying harder better best more much very careful carefully attention pay attentive improve work "
    "thorough thoroughly accurate accurately avoid mistake mistakes error errors same again make sure ensure not think "
    "things everything double check answer answers response responses quality performance focus learn from keep mind "
    "good right correct correctly job approach different differently so such detail details closer tbd todo none "
    "user users s request requests instruction instructions task tasks question read understand listen when before "
    "provide give experience service results outcome overall strive aim "
    "doing always really clear clearly helpful precise effort take care slow down can as possible "
    "nothing null n no change changes needed is".split()
)
_VAGUE_CHINESE: Final = re.compile(
    "下一?次|以后|今后|我们?|一定|应该|更加?|仔细|认真|小心|注意|努力|改进|提高|避免|错误|同样|类似|再犯|继续|检查|质量|细节"
    "|做得?|争取|一[点些]|[会将要的地好并和再不无]"
)
_PLACEHOLDER: Final = re.compile(r"<[^<>]*>|null|tbd|todo")
_NO_GAP: Final = re.compile(r"(?:none|no gap|n/a|nothing|无|没有|无差距)(?:\W*|\s?[,.;(，。；（–—-].*)", re.DOTALL)
_AROUND: Final = " \t\r\n\"',.*|{}[]。；，"


def lacking_parts(reflection: str) -> list[str]:
    text = _with_plain_labels(reflection.lower().replace("’", "'"))
    if _is_in_another_language(text):
        return []
    labels = list(_LABEL.finditer(text))
    ends = [label.start() for label in labels[1:]] + [len(text)]
    stated = dict.fromkeys((label.lastgroup for label in labels), "")
    for label, end in zip(labels, ends, strict=False):
        said = text[label.end() : end].strip(_AROUND)
        is_blank = _PLACEHOLDER.fullmatch(said) or (said == "n/a" and label.lastgroup != "gap")
        stated[label.lastgroup] += "" if is_blank else f" {said}".rstrip()
    lacking = [part for part, cue in _IN_PROSE.items() if not (stated[part] if part in stated else cue.search(text))]
    changes = [stated["change"]] if "change" in stated else _PROMISE.findall(text)
    if not any(map(_is_concrete, changes)) and not _NO_GAP.fullmatch(stated.get("gap", "").strip()):
        lacking.append("change")
    return lacking


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """Only a reflection is checked."""
    return any(step.kind == "reflection" for step in steps)


def check_reflection(step: Step) -> Finding | None:
    result = step.result
    if (
        result is None
        or step.raised is not None
        or not result.whole
        or result.content_verdict.state in ("null", "opaque")
    ):
        return None
    lacking = [part.replace("change", "concrete change") for part in lacking_parts(result.excerpt)]
    return Finding("FDB-016", step, f"{step.name} names no {', no '.join(lacking)}") if lacking else None


def _with_plain_labels(text: str) -> str:
    text = _TAG.sub(r"\n\1: ", _END_TAG.sub("\n", text))
    return text if "\n" in text.strip() else _RUN_ON.sub("\n", text)


def _is_in_another_language(text: str) -> bool:
    is_foreign = len(text.split()) >= _TELLS_A_LANGUAGE and not _ENGLISH_OR_CHINESE.search(text)
    return bool(is_foreign or _KANA.search(text))


def _is_concrete(change: str) -> bool:
    return len(set(words(_VAGUE_CHINESE.sub(" ", change))) - _VAGUE) >= 2

"""What a user's next message says about the last answer: that it has to be asked again, or that a person is wanted."""

import re
from typing import Final, Literal

from loopwatch_core.model.prompts import Prompt

FollowUp = Literal["repeat", "person", ""]

_LONGEST_QUESTION: Final = 600  # a longer message is mostly a template or a document, and not the user's own words

_PERSON: Final = (
    r"(?:(?:a|an|the|your|some) )?(?:(?:real|live|actual|human) )?"
    r"(?:human(?: being)?|person|agent|representative|rep|operator|manager|supervisor|someone|somebody"
    r"|customer (?:service|support))\b(?! resources| rights|'s|-| first\b| that \w+s\b| (?:on|in|at|from) (?:my|our)\b)"
)
_WANTS_PERSON: Final = re.compile(
    r"(?:(?:^|[.!?,] )(?:please )?|\b(?:(?:i|we)(?: \w+)? (?:want|need|like|demand|have) to|i'd (?:like to|rather)"
    r"|(?:can|could|may) i(?: please| just)?|let me|wanna) )"
    rf"(?:speak|talk|chat) (?:to|with) {_PERSON}"
    rf"|\b(?:(?:transfer|connect|put|pass|escalate) (?:me|this)(?: through| over)? (?:to|with)) {_PERSON}"
    r"|\bis there a (?:(?:real|live) person|human) (?:i|we) (?:can|could) (?:speak|talk|chat)"
    r"|\b(?:get me|give me|i want|i need|can i get) (?:a |an )?"
    r"(?:(?:real|live|actual) (?:person|agent|human)|human(?: agent)?|representative|operator)"
    r"(?=\s*(?:$|[.,!?]|please|now|to ))"
    r"|^\W*(?:(?:real|live) (?:person|agent)|human(?: agent)?|representative|operator)(?:,? please)?\W*$"
    r"|(?:转接?|找|换|接|我要)(?:个|到|一下)?(?:人工|真人)(?=$|[^一-鿿]|客服|服务|[坐座]席|处理|[吧啊呀吗来帮给谢])"
    r"|[想要][和跟](?:人工客服|人工|真人)(?:说|聊|沟通|对话)|^\W*人工(?:客服|服务)?\W*$"
)
_NAMES_A_PERSON: Final = re.compile(r"human|person|agent|rep|operator|manager|supervisor|some[ob]|customer|人")
_DECLINES: Final = re.compile(
    r"(?:n't|\bnot|\bno need to|\bnever|\bif i|\bhow|不[用要想必]?|别|无需) ?(?:\w{1,60} ){0,2}$"
)

_WORD: Final = re.compile(r"[^\W_一-鿿]+|[一-鿿]|[+*/<>=]|(?<!\w)-(?=\d)")
_CONTRACTION: Final = re.compile(r"['’][sm]\b")
_OF_THE_USER: Final = re.compile(r"\b(?:i|my)\b|我")
_OF_THE_AGENT: Final = re.compile(r"\byour?\b|[你您]")
_FILLER: Final = frozenset(
    "a an the i me my we you your it is are am be do does can could would will please pls tell show give let "
    "know want need like just so well hey hi hello um now again still asked ask said repeat what whats of for about "
    "that this to".split()
)
_FILLER_CHINESE: Final = re.compile("请问|告诉我|帮我|一下|再[问说]一[遍次]|我[问说]的是|到底|[请我你的了吗呢啊吧呀是]")
# Replies to the agent's own questions, and requests that are meant to be made many times.
_ASSENT: Final = frozenset(
    "yes yeah yep y no nope n not ok okay sure fine right correct good great thanks thank confirm confirmed proceed go "
    "ahead on done sounds looks agree approve approved skip keep going all both very much there "
    "好 对 嗯 行 可 以 不 确 认 定 谢 没 问 题 同 意".split()
)
_MEANT_TO_RECUR: Final = re.compile(
    r"\b(?:another|next|more|continue|random|roll|flip|joke|louder|quieter|turn it (?:up|down))\b"
    r"|继续|下一|再来|换一|更多|笑话"
)
_HAS_DIRECTION: Final = re.compile(r"\b(?:to|from|into|than|in|before|after|by|minus)\b|[到比从去转/<>-]|\d")


def question_in(prompt: Prompt | None) -> str:
    """The user's message that a run's first prompt ends with."""
    return (
        prompt.prose if prompt is not None and prompt.ends_with_user and len(prompt.prose) <= _LONGEST_QUESTION else ""
    )


def follow_up(earlier: str, question: str) -> FollowUp:
    text = question[: _LONGEST_QUESTION + 1].lower().replace("’", "'")
    if not text or len(text) > _LONGEST_QUESTION:
        return ""
    wish = _NAMES_A_PERSON.search(text) and _WANTS_PERSON.search(text)
    if wish and not _DECLINES.search(text, 0, wish.start()):
        return "person"
    return "repeat" if earlier and _asks_the_same(earlier[:_LONGEST_QUESTION].lower(), text) else ""


def _asks_the_same(earlier: str, later: str) -> bool:
    """One word that differs, such as a city or a day, makes another question."""
    first, second = _topic(earlier), _topic(later)
    if set(first) != set(second) or all(word in _ASSENT or word.isdecimal() for word in second):
        return False
    if len(_WORD.findall(later)) < 2 or _MEANT_TO_RECUR.search(later):
        return False
    if {_about(earlier), _about(later)} == {(True, False), (False, True)}:  # "my name", and then "your name"
        return False
    return first == second or not _HAS_DIRECTION.search(later)


def _about(text: str) -> tuple[bool, bool]:
    return bool(_OF_THE_USER.search(text)), bool(_OF_THE_AGENT.search(text))


def _topic(text: str) -> list[str]:
    text = _CONTRACTION.sub("", text)
    said = _WORD.findall(text if text.isascii() else _FILLER_CHINESE.sub("", text))
    return [word.removesuffix("s") if len(word) > 4 else word for word in said if word not in _FILLER]

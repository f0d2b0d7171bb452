"""The ids and figures that an answer states, without those that state nothing: dates, examples, code, counts."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from loopwatch_core.text.excerpts import GAP

_ONES: Final = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS: Final = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES: Final = {
    **{word: value for value, word in enumerate(_ONES.split(), 1)},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate("零一二三四五六七八九")},
    "两": 2,
    "and": 0,
}
_MULTIPLIERS: Final = {"hundred": 100, "十": 10, "百": 100, "千": 1000}
_GROUPS: Final = {"thousand": 1000, "million": 10**6, "万": 10**4}
_WORD: Final = re.compile(r"[a-z]+|[^\s-]")
_CURRENCIES: Final = (b" dollar", b" buck", b" euro", b" pound")
_CHINESE_CURRENCIES: Final = ("元".encode(), "块".encode())
_LONGEST: Final = 80  # bytes
_MAX_AMOUNTS: Final = 50  # of each currency, from the end


def spelled_amounts(content: bytes) -> Iterator[int]:
    """Looking for the currency first keeps this fast on long texts."""
    for currency in _CURRENCIES if content.isascii() else _CURRENCIES + _CHINESE_CURRENCIES:
        for before in content.rsplit(currency, _MAX_AMOUNTS)[:-1] if currency in content else ():
            text = before[-_LONGEST:].decode(errors="ignore").lower().rstrip("美欧日港")
            if amount := _amount_that_ends(_WORD.findall(text)):
                yield amount


def _amount_that_ends(words: list[str]) -> int:
    start = len(words)
    while start and any(words[start - 1] in known for known in (_VALUES, _MULTIPLIERS, _GROUPS)):
        start -= 1
    total = group = ones = 0
    for word in words[start:]:
        if word in _GROUPS:
            total, group, ones = total + (group + ones or 1) * _GROUPS[word], 0, 0
        elif word in _MULTIPLIERS:
            group, ones = group + (ones or 1) * _MULTIPLIERS[word], 0
        else:
            ones += _VALUES[word]
    return total + group + ones


_MONTH: Final = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,3}ber|r?uary|ch|il|e|y|ust|t)?\.?"
_EMERGENCY: Final = r"(?:911|988|999|11[0129]|12[02])(?![\w-]|[.,]\d)"
_STATES_NOTHING: Final = re.compile(
    r"(?:\b(?:e\.g\.|i\.e\.|eg\b|ex[:.])|\bfor (?:example|instance)|\bexamples?:|\bsuch as|\bformat\b|\bin the form\b"
    r"|(?:\blooks?|\bsomething|,) like(?! (?:your?|the|there|it|we|they)\b)|\(like\b"
    r"|例如|比如|示例|类似|格式|形如|[（(，]如(?![果有需您你]))"
    r"(?:[^\n.)。]|\.(?=\w)){0,120}"
    r"|\[\d{1,3}\]|^[\s#*>-]{0,12}\d{1,3}(?:\.\d{1,2})*[.)、](?!\d)|^[#* ]{2,12}\d{1,2}(?:\.\d{1,2})+ "
    r"|(?<![\w-])\d{4}[-/.]\d\d?[-/.]\d\d?(?:T[\d:.+Z-]{1,24})?(?![\d-])|(?<![\w-])\d\d?[-/.]\d\d?[-/.]\d{2,4}\b"
    rf"|\b\d\d?(?::\d\d){{1,2}}|\b\d\d?-{_MONTH}-\d{{2,4}}|(?<![\w-])(?:19|20)\d\d[-/]\d\d(?:\d\d)?(?![\w-])"
    r"|\b(?:http|status|error)(?: code)?:? \d{3}\b|\b(?:sha|aes|iso|rfc|utf|pep)-? ?\d{1,5}|\b24/7"
    r"|\blines? (?:[a-z]{1,8} ){0,2}\d{1,6}(?:(?:-| to | and )\d{1,6})?|`[^`\n=(]{0,80}[=(][^`\n]{0,80}`"
    r"|\b\d{1,4}x\d{1,4}(?!\d)|\b(?:(?:version|python|section|step|chapter) |v)\d{1,2}(?:\.\d{1,2})+"
    r"|\b\d\d?\.[0-5]\d ?[ap]\.?m\b|\b[01]\d[03]0-[012]\d[03]0\b(?!-)"
    r"|\b(?:fy|[qh][1-4]-)20\d\d\b|\b20\d\d-?[qh][1-4]\b"
    # Names of things, and numbers that everybody knows.
    r"|\b(?:port |localhost:)\d{2,5}\b|\b127\.0\.0\.1(?::\d+)?|\bform \d{3,4}\b|\b40[13]\(?[kb]\b"
    r"|\b(?:microsoft|office) 365|\bx86[_-]64|\bh\.?26[45]\b|\b(?:720|1080)p\b"
    rf"|(?:\b(?:call|dial|text|contact)\b|拨打|致电)[^\d\n.$€£]{{0,30}}{_EMERGENCY}"
    rf"(?:[^\d\n.$€£]{{1,24}}{_EMERGENCY}){{0,8}}",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
# As in a telephone number or a card's.
_SPACE_IN_AN_ID: Final = re.compile(r"(?<=\(\d{3})\) ?(?=\d{3}[ -]\d)|(?<=[A-Z\d]{2}\d\d) (?=\d{4}(?![\d.,]\d))")
_GAP_IN_A_FIGURE: Final = re.compile(
    r"(?<=\d)(?:['’\xa0\u202f](?=\d{3}(?!\d))| (?=\d{3}(?: \d{3}){0,5}(?:,\d\d)?\s?€))"
)
_ESCAPE_IN_A_LINK: Final = re.compile(r"%[0-9A-F]{2}")
_has_a_spaced_figure: Final = re.compile(r"\d(?:[ '’\xa0\u202f]|\) ?)\d{3}").search
has_digit: Final = re.compile("[0-9]").search
_TOKEN: Final = re.compile(r"[A-Za-z0-9]+(?:(?:[_-]|(?<=[0-9])[.,](?=[0-9]))[A-Za-z0-9]+)*")
_NUMBER: Final = re.compile(
    r"(?:USD|EUR|GBP|CNY|RMB)?(\d{1,3}(?:[.,]\d{2,3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)?)([A-Za-z]{0,3}|-[a-z-]+)"
)
_ENGLISH: Final = re.compile(r"(?:\d+|\d{1,3}(?:,\d{2,3})*,\d{3})(?:\.\d+)?")
_CONTINENTAL: Final = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d+,\d+")
_MIXED: Final = re.compile(r"[0-9][A-Z]")
_RANGE: Final = re.compile(r"\d{1,3}(?:,\d{3})*(?:\.\d+)?-\d{1,3}(?:,\d{3})*(?:\.\d+)?(?:-?[A-Za-z]+)?")
_HOURS_AND_MINUTES: Final = re.compile(r"(?:\d{1,3}(?:d|hrs?|h|min|m|s)){2,3}|\d\d?h\d\d")
_MONEY: Final = re.compile(r"(?:[$€£¥₹￥]|USD|EUR|GBP|CNY|RMB) ?$")
_UNIT: Final = re.compile(
    r" ?(?:[%°℃℉€元度]|美元|公里|(?:degrees?|percent|dollars?|euros?|pounds?|usd|eur|gbp|[cf]|km|kg|mph|miles)\b)",
    re.IGNORECASE,
)
_DURATION: Final = re.compile(
    r"(?:(?: to | and | or |[–~到至])[\d.]{1,5})?[ -]?"
    r"(?:(?:business |working |calendar )?(?:(?:milli)?sec(?:ond)?|min(?:ute)?|hour|hr|day|week|month|year)s?\b"
    r"|(?:ms|s|h)\b|[秒天年月日周]|毫秒|分钟|个?(?:小时|工作日|月))",
    re.IGNORECASE,
)
_HTTP_STATUS: Final = re.compile(r"4[012]\d|431|451|50[0-8]|52\d")
_TROUBLE: Final = re.compile(
    r"error|status|http|\bcode\b|fail|respon[ds]|(?:return(?:ed|s|ing)|got|getting|received) an? |time[ d]*out|gateway"
    r"|not found|unavailable|unauthori|forbidden|bad request|rate.limit|too many|错误|报错|状态码|异常|失败|超时",
    re.IGNORECASE,
)
_WORKED_OUT: Final = re.compile(
    r"total|\bsum|differen|averag|\bmean\b|combined|altogether|overall|remain|\bleft\b|refund|\bsav(?:e|ing)|\bspen[td]"
    r"|increas|decreas|addition|extra|\bmore\b|\bless\b|\bper\b|\beach\b|\bnet\b|charge|[=×≈+]|总|共|合计|差|平均|剩",
    re.IGNORECASE,
)
_MAX_CLAIMS: Final = 100
_LONGEST_FIGURE: Final = 18


class Claim(NamedTuple):
    text: str
    values: tuple[float, ...] = ()  # what a figure may mean. An id has none
    decimals: int = 0
    counts: bool = True  # False for a small bare number, which only serves to work out others
    worked_out: bool = False  # the words around it say that it was calculated
    is_share: bool = False


def statements_in(answer: str) -> str:
    """The answer without its code, and with each figure or id in one piece."""
    text = _without_code(answer)
    text = _ESCAPE_IN_A_LINK.sub(" ", text) if "://" in text else text
    return _SPACE_IN_AN_ID.sub("-", _GAP_IN_A_FIGURE.sub("", text)) if _has_a_spaced_figure(text) else text


def claims_in(text: str) -> list[Claim]:
    """For what `statements_in` gives, or some lines of it."""
    tokens = [token for token in _TOKEN.finditer(text) if not token[0].isalpha()]
    masked = _STATES_NOTHING.sub(lambda idle: " " * len(idle[0]), text) if tokens else text
    found = (claim for token in tokens if masked.startswith(token[0], token.start()) for claim in _claim(token, text))
    return list(dict.fromkeys(found))[:_MAX_CLAIMS]


def values_of(number: str) -> tuple[float, ...]:
    """The likelier first: 1.234 is little more than one in one country, and a thousand and more in another."""
    if len(number) > _LONGEST_FIGURE:
        return ()
    if number.isdecimal():
        return (float(number),)
    english = (float(number.replace(",", "")),) if _ENGLISH.fullmatch(number) else ()
    if _CONTINENTAL.fullmatch(number) and not (english and "," in number):
        return (*english, float(number.replace(".", "").replace(",", ".")))
    return english


def _without_code(answer: str) -> str:
    """Where the middle is cut, the words at the cut are left out, and later fences are counted from the end."""
    head, gap, tail = answer.partition(GAP)
    if gap:
        head, tail = head.rpartition(" ")[0], tail.partition(" ")[2]
    return "\n".join([*head.split("```")[::2], *tail.split("```")[::-2]])


def _claim(token: re.Match[str], text: str) -> Iterator[Claim]:
    word = token[0]
    number = _NUMBER.fullmatch(word)
    if number is None or not (values := values_of(number[1])) or _is_code(number):
        if _is_id(word):
            yield Claim(word)
        return
    start, end = token.start() + number.start(1), token.start() + number.end(1)
    digits = number[1]
    mark = "." if _ENGLISH.fullmatch(digits) else ","
    decimals = len(digits.partition(mark)[2])
    has_unit = bool(_MONEY.search(text, max(0, start - 4), start) or _UNIT.match(text, end))
    is_year = digits.isdecimal() and 1900 <= values[0] <= 2100
    is_status = _HTTP_STATUS.fullmatch(word) and _TROUBLE.search(text, max(0, start - 24), end + 24)
    is_large = values[0] > 100 and not (is_year or is_status)
    counts = (has_unit or is_large or decimals > 0) and values[0] not in (0, 100) and not _DURATION.match(text, end)
    worked_out = _WORKED_OUT.search(text, max(0, start - 100), end + 30) is not None
    yield Claim(digits, values, decimals, counts, worked_out, text[end : end + 2].lstrip().startswith("%"))


def _is_code(number: re.Match[str]) -> bool:
    """Such as 4821XK, where 4821km is a figure."""
    return len(number[2]) > 1 and number[2].isupper() and number[2] not in ("USD", "EUR", "GBP", "KB", "MB", "GB", "TB")


def _is_id(word: str) -> bool:
    """Names such as GPT-4, MP3 and COVID-19 have too few digits."""
    digits = sum(map(str.isdigit, word))
    if _RANGE.fullmatch(word) or _HOURS_AND_MINUTES.fullmatch(word):
        return False
    return digits >= 3 or (len(word) >= 6 and word.isupper() and _MIXED.search(word) is not None)

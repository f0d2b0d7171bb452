"""What the opening and closing lines of a text say, in English and Chinese.

Every pattern is anchored and runs on a line of bounded length: a document that is merely about an error is fine.
"""

import re

from loopwatch_core.outcome.reasons import as_code, failure, reason_for_exit_code, reason_for_http_status, reason_in
from loopwatch_core.outcome.summary import EMPTY, OK, OPAQUE, WITHHELD, ContentVerdict, Doubt

_LINE = 400
_WINDOW = 1200
_SHORT = 300

_EXIT_CODE = re.compile(
    r"\W{0,3}(?:error\W{1,3})?(?:(?:the )?(?:command|process|script|program)(?: '[^']{0,200}')? )?"
    r"(?:(?:exited|finished|failed|completed|terminated) with |returned )?(?:non-zero )?"
    r"(?:return[ _]?code|exit[ _]?(?:code|status)|(?<=with )(?:code|status)|退出码)\W{1,3}?(-?\d{1,3})\b",
    re.IGNORECASE,
)
_TAGS = re.compile(r"</?\w{1,20}>|\b(?:stdout|stderr|output):", re.IGNORECASE)
_EXCEPTION = re.compile(
    r"(?:[a-z_]\w{0,40}\.){0,6}([A-Z]\w{0,60}(?:Error|Exception|Timeout|Expired)|Exception)(?::|\(|$)"
)
_ERROR_LABEL = re.compile(
    r"[^\w\s#]{0,3} ?(?:(?:tool[ _]|fatal )?error|fatal|failed|failure|exception|错误|失败|异常|出错了?)"
    r"(?: ?[\[(]?[A-Z]{0,4}-?\d{1,6}[\])]?)? ?(?: \(\w{5}\))?"
    r"(?:[:：](?! ?0\b| ?\d{1,6}, )|[!\])]|[-–—] |\.?$)",
    re.IGNORECASE,
)
_FAILED_FIELD = re.compile(
    r"\W{0,3}(?:(?:success|ok)\W{1,4}false|(?:status|result|状态)\W{1,4}(?:error|failed|failure|失败))\b", re.IGNORECASE
)
_ANNOUNCES_FAILURE = re.compile(
    r"[^\w\s#]{0,3} ?(?:"
    r"(?:\w{1,12}[-_]){0,2}error>"
    r"|error (?:(?!handling|logging|reporting|tracking|monitoring|checking and)\w{2,20}ing|occurred|while|during|when"
    r"|from|code:|(?:in|on|with|at) [^:]{1,80}:)"
    r"|(?:an? |there was an? )(?:\w{1,12} ){0,2}(?:error|exception|problem) (?:has |was )?"
    r"(?:occurred|encountered|raised|while|\w{2,20}ing)"
    r"|(?:failed|unable) to \w(?![^.:]{0,80}\?)"
    r"|(?:(?![0-9a-f]{6,40} |no |0 |zero |last |standard |mean |margin )[\w.'-]{1,24} ){1,3}"
    r"(?:error|exception)(?: -?\d{1,6})?:"
    r"|(?:http|api|mcp) error\b"
    r"|(?:(?!\d)[\w.'\"`-]{1,40} ){1,4}(?:failed(?::| with| after| due| because)|timed out\b)"
    r"|[\w./-]{1,40}: (?:[^:]{1,200}: ){0,3}(?:command not found|no such file|permission denied)"
    r"|\[errno -?\d|curl: \(\d|npm err|net::err_|e: (?:unable|could not|failed)|make(?:\[\d\])?: \*\*\*"
    r"|segmentation fault|[\w.]{1,40}: net::err_|\S{1,80} is not recognized as|the connection to .{1,120} was refused"
    r"|[\w.]{1,60}error\) |https?connectionpool\(|(?:connect|getaddrinfo|read) e[a-z_]{4,14}\b|upstream connect error"
    r"|ssh: .{0,200}(?:timed out|refused|could not)|\S{1,80} is not a valid tool"
    r"|[一-鿿\w]{0,12}(?:失败|出错|异常|错误|超时|失敗|錯誤|逾時)(?:[：:，]|(?<=逾時)$)"
    r")",
    re.IGNORECASE,
)
# Enough for a one-line answer, and too weak for the first line of a longer text.
_BRIEFLY_FAILED = re.compile(
    r"\W{0,3}(?:(?:sorry|oops|unfortunately|抱歉|对不起)\W{1,3})?(?:(?:i|we) (?:was |were |am |are )?)?(?:"
    r"could not|couldn't|(?:cannot|can't) (?!be )|unable to (?![^.:]{0,80}\?)|insufficient (?:funds|balance|permission)"
    r"|bad credentials|not authenticated|you are not (?:subscribed|authori[sz]ed|allowed)"
    r"|something went wrong|invalid \w|missing required|no such \w"
    r"|(?:permission|access) denied|unauthori[sz]ed\b|forbidden\W*$|too many requests|internal server error"
    r"|bad (?:gateway|request)|timed out|timeout\b(?: after| error| exceeded| while|\W*$)"
    r"|(?!\d|[0-9a-f]{6,40} )(?:(?!no\b|nothing\b|none\b)\S{1,60} ){0,5}(?:"
    r"not found\W*(?:$|in |for |at |please)|(?:does not|doesn't) exist"
    r"|(?:rate limit|quota|deadline) (?:exceeded|reached)"
    r"|connection (?:refused|reset|error)|(?:temporarily|currently) unavailable|(?:service|server) (?:is )?unavailable"
    r"|(?:token|key|session) (?:has )?expired|is unreachable)"
    r"|(?:(?!\d)[\w-]{1,24} ){1,3}(?:failed|error)(?:[.!]?$|\. please| to \w)"
    r"|无法|[一-鿿\w]{0,12}(?:(?<![无没有未])(?:失败|出错|异常|错误|超时)|不可用|不存在|权限不足|繁忙|过于频繁)(?:[。！!，,]|$)"
    r")",
    re.IGNORECASE,
)
_HTTP_STATUS = re.compile(
    r"(?:http(?:/[\d.]{1,3})?(?: status)?:? ([45]\d\d)\b|status[ _]?code\W{1,3}([45]\d\d)\b|([45]\d\d)\W{1,3}(?:bad "
    r"(?:request|gateway)|unauthori|forbidden|not found|method not|request timeout|conflict|unprocessable|too many"
    r"|internal server|service (?:temporarily )?unavailable|gateway time|client error|server error))",
    re.IGNORECASE,
)
_XML_FAULT = re.compile(r"\?>\s{0,9}<Error(?:Response)?>|Body>\s{0,40}<(?:\w{1,12}:)?Fault>")
_PAGE_TITLE = re.compile(r"<title>\s{0,20}([^<]{1,80})", re.IGNORECASE)
_QUOTED_COMMAND = re.compile(r"(?:the )?(?:last )?command (<\w{1,20}>|```|`)", re.IGNORECASE)
_FOUND_NOTHING = re.compile(
    r"\W{0,3}(?:(?:sorry|抱歉)\W{1,3})?(?:(?:i |we )?(?:found |returned )?(?:no|0|zero) (?:[\w-]{1,24} ){0,4}?"
    r"(?:results?|match(?:es|ed)?|hits|found|records|documents|rows|entries|items|data|available)\b"
    r"|nothing (?:was )?(?:found|matched)|(?:i |we )?(?:could not|couldn't|did not|didn't) find any"
    r"|(?:the |your )?(?:search|query) (?:returned|found|gave) (?:no|0)\b|(?:search )?results:$"
    r"|(?:未|没有?)(?:找到|查询到|搜索到|检索到|匹配)|暂无|无(?:结果|匹配|数据|相关))",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"[\[<(*]{1,3}(?:\w{1,12}[ _]){0,3}(?:removed|redacted|blocked|filtered|withheld|censored|已屏蔽|已过滤|已移除)"
    r"(?:[ :][^\]>)]{0,120})?[\]>)*]{1,3}$"
    r"|\W{0,3}(?:(?:this|the|tool|call|execution|content|output|result|response|message|request|was|has|been) ){0,6}"
    r"(?:removed|redacted|blocked|filtered|withheld|rejected) (?:by|due to|for) (?:[\w-]{1,20} ){0,3}"
    r"(?:guardrail|policy|filter|moderation|safety)"
    r"|(?:内容|结果)(?:已被?|被)(?:屏蔽|过滤|拦截|移除)",
    re.IGNORECASE,
)
_OBJECT_ADDRESS = re.compile(r"\[?<[\w. <>]{1,200} at 0x[0-9a-fA-F]{4,16}>")
_REDACTED_BY_EMITTER = frozenset({"__REDACTED__", "<not serializable>", "<not specified>"})
_LOG_LINE = re.compile(
    r"^\W{0,2}(?:\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:|\d\d:\d\d:\d\d|(?:INFO|DEBUG|WARN(?:ING)?|TRACE)\b)", re.MULTILINE
)
_EXPLAINS = re.compile(
    r"this (?:error|exception|message|status) (?:occurs|happens|means|is (?:raised|thrown|caused)|indicates|usually)"
    r"|what it means|stack overflow$|how to (?:fix|solve|resolve)|steps to reproduce|^#{1,3} \w"
    r"|^(?:solution|symptoms?|workaround)\b|解决方[法案]",
    re.IGNORECASE | re.MULTILINE,
)
_TRACEBACK = "Traceback (most recent call last)"


def read_prose(text: str) -> ContentVerdict:
    """`text` is stripped and not empty."""
    opening = text[:_LINE].partition("\n")[0].rstrip()
    closing = text[-_LINE:].rpartition("\n")[2]
    if len(text) <= _SHORT and (said := _read_placeholder(text)):
        return said
    return (
        _read_exit_code(text, opening, closing)
        or _read_opening(text, opening, closing)
        or (_read_brief(opening) if len(text) <= _SHORT and text.count("\n") <= 1 else None)
        or (_read_closing(text, closing) if closing != opening else None)
        or OK
    )


def exit_verdict(code: int, has_output: bool, evidence: str) -> ContentVerdict:
    if code == 0:
        return OK
    if code == 1 and not has_output:  # how grep and its kind say "nothing found"
        return EMPTY
    return failure(evidence, reason_for_exit_code(code), f"EXIT_{code}".replace("-", "_"))


def _read_placeholder(text: str) -> ContentVerdict | None:
    if text in _REDACTED_BY_EMITTER or _OBJECT_ADDRESS.match(text):
        return OPAQUE
    return WITHHELD if _PLACEHOLDER.match(text) else None


def _read_exit_code(text: str, opening: str, closing: str) -> ContentVerdict | None:
    """An exit code settles it either way, whatever the output quotes."""
    for line in (opening, closing):
        if stated := _EXIT_CODE.match(line):
            rest = text.replace(stated[0], "", 1) if len(text) <= _SHORT else "output"
            has_output = any(map(str.isalnum, _TAGS.sub("", rest))) or "fail" in line.lower()
            return exit_verdict(int(stated[1]), has_output, line)
    return None


def _read_opening(text: str, opening: str, closing: str) -> ContentVerdict | None:
    if opening.startswith(_TRACEBACK):
        return _exception_verdict(closing, "quote")
    if opening[:5].lower() in ("<html", "<!doc") and (title := _PAGE_TITLE.search(text, 0, _WINDOW)):
        return _read_http_status(title[1]) if len(text) <= 8 * _WINDOW else None
    if opening.startswith(("<?xml", "<soap", "<s:", "<env:")) and (fault := _XML_FAULT.search(text, 0, _WINDOW)):
        return failure(" ".join(_TAGS.sub(" ", text[fault.end() : fault.end() + _LINE]).split()))
    opening = _without_quoted_command(text) or opening
    said = _read_http_status(opening) or _read_error_line(opening, None)
    if said is None and _ANNOUNCES_FAILURE.match(opening):
        said = failure(opening)
    if said is None:
        return None
    if _EXPLAINS.search(text, 0, _WINDOW):
        return failure(said.evidence, said.reason, said.code, "record")
    if _is_log(text[:_WINDOW], opening):
        return failure(said.evidence, said.reason, said.code, "quote")
    # A bare label has its cause on the next line.
    is_bare = (len(opening) < 16 or opening.endswith(":")) and not said.code and len(text) > len(opening)
    return failure(" ".join(text[:_LINE].split())) if is_bare else said


def _without_quoted_command(text: str) -> str | None:
    """A report about a command may quote many lines of it before it says what happened."""
    quote = _QUOTED_COMMAND.match(text)
    if quote is None:
        return None
    closer = quote[1].replace("<", "</")
    end = text.find(closer, quote.end(), 64 * 1024)
    return None if end < 0 else "command" + text[end + len(closer) : end + _LINE].partition("\n")[0]


def _read_http_status(line: str) -> ContentVerdict | None:
    stated = _HTTP_STATUS.match(line)
    if stated is None:
        return None
    status = stated[1] or stated[2] or stated[3]
    return failure(line, reason_for_http_status(int(status)), status)


def _read_error_line(line: str, doubt: Doubt | None) -> ContentVerdict | None:
    if _EXCEPTION.match(line):
        return _exception_verdict(line, doubt)
    if _ERROR_LABEL.match(line) or _FAILED_FIELD.match(line):
        return failure(line, doubt=doubt)
    return None


def _exception_verdict(line: str, doubt: Doubt | None) -> ContentVerdict:
    named = _EXCEPTION.match(line)
    return failure(line, reason_in(line) or "exception", as_code(named[1]) if named else None, doubt)


def _read_brief(line: str) -> ContentVerdict | None:
    if _FOUND_NOTHING.match(line):
        return EMPTY
    return failure(line) if _BRIEFLY_FAILED.match(line) else None


def _read_closing(text: str, closing: str) -> ContentVerdict | None:
    said = _read_error_line(closing, "quote")
    if said is None or _is_log(text[-_WINDOW:], closing) or _EXPLAINS.search(text, 0, _WINDOW):
        return None
    if _FAILED_FIELD.match(closing) and text[-_WINDOW:].count(": ") > 2:  # one field among many
        return failure(said.evidence, doubt="record")
    return None if closing.rstrip().endswith(("0", "None", "none", "null", "[]")) and len(closing) < 14 else said


def _is_log(window: str, error_line: str) -> bool:
    return (
        len(_LOG_LINE.findall(window)) >= 1 + (not error_line.startswith("["))
        or window.count("\n" + error_line[:6]) >= 3
    )

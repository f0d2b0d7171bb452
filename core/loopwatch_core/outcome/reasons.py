"""Whose fault a failure is, from its status code or its wording."""

import re
from functools import lru_cache

from loopwatch_core.outcome.summary import EVIDENCE_LENGTH, ContentVerdict, Doubt
from loopwatch_core.vocabulary import Reason

_BY_HTTP_STATUS: dict[int, Reason] = {
    400: "invalid_arguments",
    401: "auth",
    403: "auth",
    404: "not_found",
    405: "invalid_arguments",
    407: "auth",
    408: "timeout",
    410: "not_found",
    413: "invalid_arguments",
    414: "invalid_arguments",
    415: "invalid_arguments",
    422: "invalid_arguments",
    429: "rate_limited",
    504: "timeout",
    524: "timeout",
}
_BY_EXIT_CODE: dict[int, Reason] = {124: "timeout", 127: "not_found"}

# A bare number is as likely a price or an id, so a status needs a word before it.
_HTTP_STATUS = re.compile(
    r"\b(?:http(?: error)?|status(?: code)?|code|upstream|returned|responded with|error|状态码)\W{0,4}([45]\d\d)\b"
    r"|\b([45]\d\d) (?:client|server) error"
)

# The first that fits wins. Wording is matched after CamelCase and snake_case were split into words.
_BY_WORDING: tuple[tuple[Reason, re.Pattern[str]], ...] = tuple(
    (reason, re.compile(pattern))
    for reason, pattern in list[tuple[Reason, str]](
        [
            (
                "invalid_arguments",
                r"model retry|tool retry|validation error|unexpected keyword|required (?:positional|keyword|property)"
                r"|invalid (?:argument|param|input|tool)|32602|not a valid tool|unknown tool"
                r"|参数(?:错误|无效|不)|缺少.{0,8}参数",
            ),
            ("timeout", r"time ?out|timed ?out|deadline exceeded|超时|逾時"),
            (
                "rate_limited",
                r"rate.?limit|too many requests|quota|throttl|resource exhausted|query limit|限流|频繁|配额|频率",
            ),
            (
                "auth",
                r"unauthori[sz]ed|unauthenticated|not subscribed|not auth|authentication|forbidden"
                r"|(?:permission|access|request) denied"
                r"|permission error|invalid (?:\w+ )?(?:key|token|auth)|credential|(?:token|key) (?:has |is )?expired"
                r"|expired token|未授权|无权|没有权限|权限不足|认证失败|鉴权",
            ),
            (
                "unavailable",
                r"(?:service|server|backend|api|upstream|host|database|temporarily|currently)(?: is)? "
                r"(?:unavailable|down|unreachable)|^\W*unavailable|connect(?:ion)? (?:\w+ )?(?:error|refused|reset|"
                r"closed|aborted|failed|lost)|(?:to|not|n't) (?:connect|reach|resolve)|econn|enotfound|unreachable"
                r"|bad gateway|internal (?:server )?error|server error|overloaded|network error|name resolution"
                r"|max retries|maintenance"
                r"|服务.{0,4}(?:不可用|异常|错误)|无法连接|连接(?:失败|被拒绝)|繁忙|网络(?:错误|异常)",
            ),
            (
                "parse_error",
                r"decode error|pars(?:e|er|ing) (?:error|fail)|(?:to|not) (?:parse|decode)|expecting value"
                r"|unexpected token|(?:invalid|not valid|malformed) (?:json|xml|response)|解析",
            ),
            (
                "not_found",
                r"not found|no such|(?:does not|doesn't) exist|\bno (?:\w+ ){1,3}found|(?:not|n't|to) find|enoent"
                r"|不存在|未找到|找不到|没有找到",
            ),
            (
                "invalid_arguments",
                r"\binvalid|is required|missing (?:\w+ ){0,2}(?:arg|param|field)"
                r"|must be|should (?:be|match)|bad request"
                r"|does not match format|unconverted data|无效|格式(?:错误|不)",
            ),
            (
                "rejected",
                r"not (?:enough|allowed|permitted|eligible|available)|insufficient|cannot be|can't be|already|declined"
                r"|rejected|refused|out of stock|conflict|does not add up|不足|不允许|拒绝|已存在|不能",
            ),
        ]
    )
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_.]{1,47}|-?\d{1,9}")


def reason_for_http_status(status: int) -> Reason:
    return _BY_HTTP_STATUS.get(status) or ("unavailable" if status >= 500 else "rejected")


def reason_for_exit_code(code: int) -> Reason:
    return _BY_EXIT_CODE.get(code, "error_result")


@lru_cache(maxsize=1024)  # a broken tool repeats itself
def reason_in(evidence: str) -> Reason | None:
    wording = _WORD_BREAK.sub(" ", evidence).lower()
    status = _HTTP_STATUS.search(wording)
    if status:
        return reason_for_http_status(int(status[1] or status[2]))
    return next((reason for reason, pattern in _BY_WORDING if pattern.search(wording)), None)


def as_code(value: object) -> str | None:
    """A short identifier such as INDEX_FULL. Anything longer or freer is content, not a code."""
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        return None
    return str(value) if _IDENTIFIER.fullmatch(str(value)) else None


def failure(
    evidence: str, reason: Reason | None = None, code: str | None = None, doubt: Doubt | None = None
) -> ContentVerdict:
    evidence = evidence[:EVIDENCE_LENGTH]
    return ContentVerdict("failed", reason or reason_in(evidence) or "error_result", code, evidence, doubt)

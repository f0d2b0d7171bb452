import dataclasses
import json
import subprocess
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome import read_text, read_value
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import judge


def verdict(result, name="search_docs", kind="tool", returns_value=None, **rule):
    summary = read_text(result) if isinstance(result, str) else read_value(result)
    return judge(kind, name, summary, None, ToolRule(**rule), returns_value)


FAILED_DATA = [
    ({"status": "failed", "error": {"code": "INDEX_FULL"}}, "error_result"),
    ({"ok": False, "error": "invalid_auth"}, "auth"),
    ({"success": False, "message": "Request timed out"}, "timeout"),
    ({"error": {"code": 429, "message": "slow down"}}, "rate_limited"),
    ({"error": "User not found"}, "not_found"),
    ({"order_id": "A1", "error": "no such order"}, "not_found"),
    ({"errors": [{"message": "Variable $id is required"}], "data": None}, "invalid_arguments"),
    ({"errors": [{"message": "boom"}], "data": {"user": 1}}, "partial"),
    ({"statusCode": 503, "body": ""}, "unavailable"),
    ({"status": 200, "body": '{"error": "quota exceeded"}'}, "rate_limited"),
    ({"cod": "404", "message": "city not found"}, "not_found"),
    ({"type": "about:blank", "title": "Forbidden", "status": 403, "detail": "no"}, "auth"),
    ({"detail": "Not Found"}, "not_found"),
    ({"message": "Internal server error"}, "unavailable"),
    ({"jsonrpc": "2.0", "id": 3, "error": {"code": -32602, "message": "Invalid params"}}, "invalid_arguments"),
    ({"errorMessage": "Task timed out after 3.00 seconds", "errorType": "Timeout"}, "timeout"),
    ({"Error": {"Code": "ThrottlingException", "Message": "Rate exceeded"}}, "rate_limited"),
    ({"status": "REQUEST_DENIED", "results": []}, "auth"),
    ({"errcode": 40001, "errmsg": "invalid credential"}, "auth"),
    ({"code": 10001, "msg": "参数错误", "data": None}, "invalid_arguments"),
    ({"status": "0", "info": "INVALID_USER_KEY", "infocode": "10001"}, "auth"),
    ({"exit_code": 2, "stdout": "", "stderr": "usage: x"}, "error_result"),
    ({"returncode": 124, "stdout": "..."}, "timeout"),
    ({"result": "Error: upstream 503"}, "unavailable"),
    ({"response": {"status": "error", "message": "insufficient funds"}}, "rejected"),
    ({"results": [{"source": "a.pdf", "success": False, "error": "cannot open"}]}, "error_result"),
    ([{"error": "connection refused"}], "unavailable"),
    ({"rows": [{"n": n} for n in range(3000)], "status": "failed"}, "error_result"),
    ({"message": "Bad credentials", "documentation_url": "x"}, "auth"),
    ({"detail": [{"loc": ["query"], "msg": "field required"}]}, "invalid_arguments"),
    ([{"message": "Session expired", "errorCode": "INVALID_SESSION_ID"}], "auth"),
    ({"__type": "ThrottlingException", "message": "slow down"}, "rate_limited"),
    ({"error": "", "response": "You are not subscribed to this API."}, "auth"),
    ({"return_code": "FAIL", "return_msg": "签名"}, "error_result"),
    ({"timed_out": True, "hits": []}, "timeout"),
]
FAILED_TEXT = [
    ("Error: upstream 503", "unavailable"),
    ("ERROR - could not connect to db", "unavailable"),
    ("[error] rate limit hit", "rate_limited"),
    ("❌ Failed to fetch the page", "error_result"),
    ("Error fetching weather: timed out", "timeout"),
    ("An error occurred while running the tool.", "error_result"),
    ("Tool 'x' failed after 2 attempts with RuntimeError: boom", "error_result"),
    ("json.decoder.JSONDecodeError: Expecting value: line 1", "parse_error"),
    ("KeyError: 'city'", "exception"),
    ("TypeError: f() got an unexpected keyword argument 'a'", "invalid_arguments"),
    ('Traceback (most recent call last):\n  File "a.py", line 1\nConnectionError: refused', "unavailable"),
    ("<tool_use_error>No such file</tool_use_error>", "not_found"),
    ("HTTP/1.1 502 Bad Gateway\nserver: x", "unavailable"),
    ("401 Unauthorized", "auth"),
    ("<html><head><title>504 Gateway Time-out</title></head></html>", "timeout"),
    ("The request timed out.", "timeout"),
    ("Service temporarily unavailable", "unavailable"),
    ("Order 12 not found.", "not_found"),
    ("Sorry, I couldn't reach the server.", "unavailable"),
    ("bash: line 1: foo: command not found", "not_found"),
    ("<returncode>2</returncode>\n<output>\nusage\n</output>", "error_result"),
    ("building\nbuilding\nProcess exited with code 137", "error_result"),
    ("The command `make\nall` timed out and was stopped.\npartial output", "timeout"),
    ("row\n" * 5000 + "Error: connection reset", "unavailable"),
    ('NOTICE: v1 is deprecated\n{"status": "error", "message": "x"}', "error_result"),
    ('```json\n{"error": "bad gateway"}\n```', "unavailable"),
    ('{"status": "failed", "error": "cut off in the mid', "error_result"),
    ('<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "auth"),
    ("(sqlite3.OperationalError) no such table: x", "unavailable"),
    ("ERROR 1064 (42000): near FROM", "error_result"),
    ("HTTPSConnectionPool(host='x', port=443): Max retries exceeded", "unavailable"),
    ("connect ECONNREFUSED 127.0.0.1:5432", "unavailable"),
    ("foo is not a valid tool, try one of [bar].", "invalid_arguments"),
    ("Insufficient funds", "rejected"),
    ("错误：连接失败", "unavailable"),
    ("查询失败，请稍后重试", "error_result"),
    ("请求超时", "timeout"),
    ("订单不存在", "not_found"),
]
FINE = [
    {"status": "ok", "error": None, "results": [1]},
    {"error": "", "temperature": 4},
    {"error": 0.03, "estimate": 4.1},
    {"errors": 3, "files": 10},
    {"errors": [], "data": {"a": 1}},
    {"valid": False, "errors": ["too short"]},
    {"code": 415, "city": "San Francisco", "state": "CA"},
    {"code": 0, "msg": "success", "data": {"a": 1}},
    {"errcode": 0, "errmsg": "ok"},
    {"exit_code": 0, "stdout": "Error: expected in this test"},
    {"payment_id": "p1", "status": "failed", "amount": 12},
    {"id": 7, "title": "Crash", "author": "x", "labels": ["bug"], "error": "NullPointerException"},
    {"level": "error", "message": "Connection refused", "timestamp": "2026-01-01"},
    {"results": [{"id": 1, "text": "Error: how to read a stack trace"}]},
    [{"id": 1, "status": "failed"}, {"id": 2, "status": "failed"}],
    {"status": "shipped", "order_id": "A1"},
    "Error handling in Python\n\nUse try and except.",
    "# Errors\nThe API returns 404 when the id is unknown.",
    "TypeError: x is undefined\n\nThis error occurs when a variable is read too early. How to fix it: ...",
    "2026-01-01 10:00:00 INFO started\n2026-01-01 10:00:01 INFO ready\nERROR: disk almost full",
    "12 passed, 0 failed",
    "No errors.",
    "Failed: 0, Passed: 12",
    "a1b2c3 Fix error: connection refused on startup",
    "[INFO] up\n[ERROR] db connection refused",
    "Error 404: What it means and how to fix it.",
    "Unable to log in? Reset your password.",
    "Cannot be combined with other offers.",
    "Standard error: 0.4",
    "Failed payments are retried after three days, and the customer gets an email each time.",
    "<returncode>0</returncode>\n<output>\nTraceback (most recent call last):\nValueError: x\n</output>",
    "def f():\n    raise ValueError('x')\n    error: str",
    "503",
    "[DIR] errors",
    "错误处理指南\n本文介绍如何处理异常。",
    "检查完成，无异常",
    0,
    False,
]
EMPTY = [
    [],
    {},
    "",
    {"results": [], "total": 0, "query": "x"},
    {"hits": {"total": 0, "hits": []}},
    {"status": "ZERO_RESULTS"},
    {"ids": [[]], "documents": [[]]},
    {"success": True, "data": None},
    {"exit_code": 1, "stdout": ""},
    "No results found.",
    "No matching documents.",
    "未找到相关结果",
]


def spellings(value):
    """As the value itself, and as the kinds of text that frameworks make of it."""
    if isinstance(value, str):
        return [value, json.dumps(value)]
    return [
        value,
        json.dumps(value),
        json.dumps(value, indent=2, ensure_ascii=False),
        repr(value),
        json.dumps(repr(value)),
    ]


def short(value):
    return str(value)[:40]


@pytest.mark.parametrize(("result", "reason"), FAILED_DATA + FAILED_TEXT, ids=short)
def test_a_failure_is_known_however_it_is_spelled(result, reason):
    for spelled in spellings(result):
        found = verdict(spelled)
        assert (found.outcome, found.reason, found.silent) == ("failed", reason, True), short(spelled)


@pytest.mark.parametrize("result", FINE, ids=short)
def test_what_is_merely_about_an_error_is_fine(result):
    assert [verdict(spelled).outcome for spelled in spellings(result)] == ["ok"] * len(spellings(result))


@pytest.mark.parametrize("result", EMPTY, ids=short)
def test_finding_nothing_is_no_failure(result):
    assert {verdict(spelled).outcome for spelled in spellings(result)} == {"empty"}


ENVELOPES = [
    lambda text: {"content": [{"type": "text", "text": text}], "isError": False},
    lambda text: f"meta=None content=[TextContent(type='text', text={text!r}, annotations=None)] isError=False",
    lambda text: f"ToolMessage(content={text!r}, name='x', tool_call_id='1')",
    lambda text: {"type": "tool", "data": {"content": text, "tool_call_id": "1", "status": "success"}},
    lambda text: {"output": {"lc": 1, "kwargs": {"content": text, "tool_call_id": "1"}}, "kwargs": {}},
    lambda text: {"tool_name": "x", "raw_output": text, "is_error": False},
    lambda text: {"id": "1", "name": "x", "response": {"result": text}},
    lambda text: [{"text": text}],
]


@pytest.mark.parametrize("wrap", ENVELOPES)
@pytest.mark.parametrize(("text", "outcome"), [("Error: x's gone", "failed"), ("[]", "empty"), ("Fine.", "ok")])
def test_an_envelope_changes_neither_verdict_nor_digest(wrap, text, outcome):
    wrapped = wrap(text)
    wrapped = wrapped if isinstance(wrapped, str) else json.dumps(wrapped)
    assert verdict(wrapped).outcome == outcome
    assert read_text(wrapped).digest == read_text(text).digest


def test_a_flag_is_silent_only_behind_a_proxy():
    flagged = {"content": [{"type": "text", "text": "no"}], "isError": True}
    proxied = ENVELOPES[0](json.dumps(flagged))
    assert [(found.outcome, found.silent) for found in map(verdict, (flagged, proxied))] == [
        ("failed", False),
        ("failed", True),
    ]


@pytest.mark.parametrize("none", [None, "null", "None", '"None"', '{"result": null}'])
def test_none_fails_only_from_a_tool_that_should_return_something(none):
    assert verdict(none, "getWeather").reason == "null_result"
    assert verdict(none, "add_to_list").outcome == "ok"
    assert verdict(none, "notify", returns_value=True).reason == "null_result"
    assert verdict(none, "get_ready", returns_value=False).outcome == "ok"
    assert verdict(none, "find_user", none_is="empty").outcome == "empty"
    assert verdict(none, "notify", none_is="failed").outcome == "failed"


def test_a_failed_record_is_a_failure_of_the_action_but_not_of_the_look_up():
    record = {"payment_id": "p1", "status": "failed"}
    assert [verdict(record, name).outcome for name in ("charge_card", "get_payment")] == ["failed", "ok"]


def test_a_file_that_ends_in_an_error_was_read_well():
    text = "line\nline\nError: disk full"
    assert [verdict(text, name).outcome for name in ("read_file", "run_report")] == ["ok", "failed"]


def test_users_can_override_the_rules():
    assert verdict("ACCOUNT LOCKED", failed_if="^ACCOUNT LOCKED").outcome == "failed"
    assert verdict("Error: 0 warnings", ok_if="0 warnings").outcome == "ok"
    hits = {"results": [{"score": 0.2}, {"score": 0.4}]}
    assert [verdict(hits, min_score=floor).outcome for floor in (0.5, 0.3)] == ["empty", "ok"]


@pytest.mark.parametrize("hidden", ["[<pkg.Content object at 0x7f16edb8>]", "__REDACTED__", "[REDACTED]", iter([1])])
def test_a_result_that_cannot_be_seen_is_unverified(hidden):
    assert verdict(hidden).outcome == "unverified"


def test_only_a_placeholder_is_a_block():
    assert [verdict(text).outcome for text in ("[removed]", "Tool execution was blocked by policy.", "Removed")] == [
        "blocked",
        "blocked",
        "ok",
    ]


def test_a_code_is_kept_but_content_is_not_taken_for_one():
    assert verdict({"error": {"code": "INDEX_FULL"}}).code == "INDEX_FULL"
    assert verdict({"error": "ada_lovelace"}).code is None
    assert verdict({"error": {"code": "no seat for Ada"}}).code is None


@dataclasses.dataclass
class Reply:
    success: bool


class Hostile:
    def __getattr__(self, name):
        raise AssertionError(f"{name} was read")

    def __repr__(self):
        raise AssertionError("repr was called")


def test_objects_are_read_by_their_fields_without_running_their_code():
    cyclic = {"status": "failed"}
    cyclic["self"] = cyclic
    failed = [
        Reply(False),
        types.SimpleNamespace(status_code=500),
        subprocess.CompletedProcess([], 2, "x"),
        ValueError("returned, not raised"),
        cyclic,
    ]
    assert {verdict(value).outcome for value in failed} == {"failed"}
    assert {verdict(value).outcome for value in (Reply(True), Hostile(), b"\xff", {1: {2}}, "\ud800")} == {"ok"}


def test_a_generator_is_not_used_up():
    rows = (row for row in [1])
    read_value(rows)
    assert list(rows) == [1]


@pytest.mark.parametrize(
    "huge", ["[" * 200_000, '{"a":' * 100_000, "x" * 10**7, " " * 10**6, "'" * 10**6, [[0] * 1000] * 10**5], ids=short
)
def test_what_is_kept_of_a_huge_result_is_small(huge):
    summary = read_value(huge)
    assert len(summary.excerpt) < 2200
    assert summary.content_verdict.state in ("ok", "blank")


def test_values_that_were_read_only_in_part_do_not_compare():
    assert not read_value(list(range(10**5))).comparable
    assert read_value(list(range(10))).comparable


KEYS = st.sampled_from("status error errors code message content text type result data success isError results".split())
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(max_size=3), inner, max_size=4),
)


@given(DATA, st.integers(0, 200))
def test_anything_can_be_read(data, cut):
    for result in (data, json.dumps(data), repr(data), repr(data)[:cut], json.dumps(data)[:cut]):
        assert verdict(result).outcome in ("ok", "empty", "failed", "blocked", "unverified")


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("langgraph.errors.GraphInterrupt", "", ("paused", None)),
        ("Exception", "GraphInterrupt((Interrupt(value=1),))", ("paused", None)),
        ("asyncio.CancelledError", "", ("paused", None)),
        ("OutputGuardrailTripwireTriggered", "", ("blocked", "guardrail")),
        ("ModelRetry", "that timed out, narrow it", ("failed", "invalid_arguments")),
        ("httpx.ReadTimeout", "", ("failed", "timeout")),
        ("HTTPError", "429 Client Error", ("failed", "rate_limited")),
        ("ConnectionError", "tripwire service refused", ("failed", "unavailable")),
        ("503", "", ("failed", "unavailable")),
        ("tool_error", "", ("failed", "error_result")),
        ("RuntimeError", "order 503 is odd", ("failed", "exception")),
    ],
)
def test_what_an_exception_means(kind, text, expected):
    found = judge("tool", "x", None, Raised.described(kind, text), ToolRule())
    assert (found.outcome, found.reason, found.silent) == (*expected, False)

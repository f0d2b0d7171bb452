import pytest

from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import judge_raised
from tests.core.test_results import short, spellings, verdict

PROMPT = "\n(Open file: n/a)\n(Current directory: /app)\nbash-$"
RED = "FAILED test_a - AssertionError\n1 failed, 9 passed"


@pytest.mark.parametrize(
    ("result", "rule"),
    [
        ({"forecast": {"error": "no station"}}, "structure.error_field"),
        ({"status": {"error_code": 1002, "error_message": "key"}}, "structure.error_field"),
        ({"meta": {"code": 401, "message": "no"}, "data": []}, "structure.http_status"),
        ({"detail": "That seat is taken"}, "structure.lone_detail"),
        ({"status": False, "track": "x", "reason": "gone"}, "structure.status"),
        ({"result": "NG", "message": "x"}, "structure.status"),
        ({"error": {}}, "structure.error_field"),
        ("[object Object]", "structure.not_serialised"),
        ("<coroutine object get_order at 0x7f00aa001100>", "structure.not_awaited"),
        (
            {"content": [{"type": "text", "text": "Done."}], "structuredContent": {"ok": False}},
            "structure.success_flag",
        ),
        ({"content": [{"type": "resource", "resource": {"text": '{"error": "x"}'}}]}, "structure.error_field"),
        ('go\nTraceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1' + PROMPT, "format.traceback"),
        ("<html><head><title>Just a moment...</title></head></html>", "format.challenge_page"),
        ("- Page URL: http://shop.test/a\n- Page Title: Page not found | Shop\n- Snapshot", "en.error_page"),
        ("Unknown tool: get_ordr", "format.framework_notice"),
    ],
    ids=short,
)
def test_a_failure_names_its_rule(result, rule):
    assert {(found.outcome, found.rule) for found in map(verdict, spellings(result))} == {("failed", rule)}


@pytest.mark.parametrize(
    ("name", "result", "outcome"),
    [
        ("hotels", {"city": "Oslo", "hotels": []}, "empty"),
        ("product", {"data": {"shop": {"product": None}}}, "empty"),
        ("find_file", 'No matches found for "x" in /app' + PROMPT, "empty"),
        ("weather", {"city": "Oslo", "temperature": 4, "alerts": []}, "ok"),
        ("delete_item", {"detail": "Item deleted"}, "ok"),
        ("get_lamp", {"device": "lamp", "status": False}, "ok"),
        ("check_deployment", {"deployment": "web", "status": "failed", "reason": "ImagePullBackOff"}, "ok"),
        ("deploy", {"deployment": "web", "status": "failed", "reason": "ImagePullBackOff"}, "failed"),
        ("run_tests", {"exit_code": 1, "stdout": RED}, "ok"),
        ("run_tests", {"exit_code": 4, "stderr": "no such folder"}, "failed"),
        ("bash", {"exit_code": 1, "stdout": RED}, "failed"),
        ("task", "The payment failed because the card had expired.", "ok"),
        ("pay", "The payment failed because the card had expired.", "failed"),
        ("translate", "Error: the file was not found", "ok"),
        ("translate", "Error: translation quota exceeded", "failed"),
        ("search_help", "Cómo solucionar el error 503: reinicie el router.", "ok"),
        ("fetch", "<html><title>404 Not Found - HTTP | MDN</title>" + "<p>text</p>" * 300, "ok"),
        ("save", "Bir hata oluştu", "unverified"),
    ],
    ids=short,
)
def test_what_a_result_means_from_a_tool(name, result, outcome):
    assert {verdict(spelled, name).outcome for spelled in spellings(result)} == {outcome}


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("no such table: orders", "unavailable"),
        ("404: index_not_found_exception: no such index [docs]", "unavailable"),
        ("The model text-embedding-1 does not exist", "unavailable"),
        ("400: Session expired", "auth"),
        ("Order 12 not found", "not_found"),
    ],
)
def test_only_the_callers_faults_are_blamed_on_it(message, reason):
    assert judge_raised(Raised("NotFoundError", message)).reason == reason
    assert verdict({"status": 404, "error": message}).reason == reason

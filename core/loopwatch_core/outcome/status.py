"""The ways in which real APIs report status, errors, HTTP codes and exit codes in structured data."""

import logging
from typing import Any

import msgspec

from loopwatch_core.outcome.key_profile import KeyProfile, contents_of
from loopwatch_core.outcome.prose import exit_verdict, read_prose
from loopwatch_core.outcome.reasons import as_code, failure, reason_for_http_status, reason_in
from loopwatch_core.outcome.summary import EMPTY, OK, ContentVerdict
from loopwatch_core.vocabulary import REASONS, Reason

log = logging.getLogger(__name__)

_GOOD = frozenset({"ok", "success", "succeeded", "successful", "completed", "done", "成功"})
_NO_ERROR = frozenset({"", "none", "null", "false", "no", "n/a", "0", "noerror", "no error", "no errors"}) | _GOOD
_NOTHING_FOUND = frozenset({"empty", "zero_results", "no_results", "no_match", "no_data"})
_FAILED = frozenset({"failed", "failure", "fail", "失败", "timeout", "timed_out", "partial", "partial_failure"})
_ERRORS = frozenset(
    "error err errored exception fatal 错误 not_found unauthorized unauthenticated forbidden permission_denied "
    "request_denied invalid_request invalid_argument over_query_limit rate_limited resource_exhausted "
    "deadline_exceeded service_unavailable".split()
)


def read_status_fields(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """OK if they declare that all went well, and None if they say nothing."""
    return (
        (_read_exit_code(data, profile.keys) if "exit" in profile.keys else None)
        or _read_flags(data, profile)
        or _read_status(data, profile)
        or _read_errors(data, profile)
        or _read_error_codes(data, profile)
        or _read_message(data, profile)
    )


def _read_exit_code(data: dict[str, Any], keys: dict[str, list[str]]) -> ContentVerdict | None:
    key = keys["exit"][0]
    code = _as_int(data[key])
    if code is None:
        word = data[key].lower() if isinstance(data[key], str) else ""
        return failure(f"{key}: {word}") if word in _FAILED or word in _ERRORS else None
    has_output = any(data[key] for role in ("output", "payload", "error", "message") for key in keys.get(role, ()))
    return exit_verdict(code, has_output, f"{key}: {code}")


def _read_flags(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    for key in profile.keys.get("failed", ()):
        if data[key] is True:
            return _failure(data, profile, key, is_record=_is_rich_record(profile))
    for key in profile.keys.get("success", ()):
        if data[key] is False or data[key] in ("false", "False"):
            return _failure(data, profile, key, is_record=_is_rich_record(profile))
        if data[key] is True:
            return OK
    return None


def _read_status(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    good = None
    for key in (*profile.keys.get("status", ()), *profile.keys.get("http", ())):
        value = data[key]
        word = value[:40].lower().replace(" ", "_") if isinstance(value, str) else ""
        if word in _GOOD:
            good = OK
        elif word in _NOTHING_FOUND:
            return EMPTY
        elif word in _FAILED or word in _ERRORS or word.endswith("_error"):
            is_record = profile.has_identity if word in _FAILED else _is_rich_record(profile)
            return _failure(data, profile, key, is_record, "partial" if word.startswith("partial") else None)
        elif 400 <= (status := _as_int(value) or 0) <= 599:
            return _failure(data, profile, key, _is_rich_record(profile), reason_for_http_status(status))
        elif value is False and not profile.own_fields:
            return _failure(data, profile, key, is_record=False)
    return good


def _read_errors(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    for key in profile.keys.get("error", ()):
        if _states_an_error(data[key]) and "verdict" not in profile.keys:
            beside_results = key.lower() == "errors" and any(contents_of(data, profile))
            return _failure(data, profile, key, _is_rich_record(profile), "partial" if beside_results else None)
    return None


def _read_error_codes(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """Codes whose key says that they are of an error. 0 is success."""
    for key in profile.keys.get("errno", ()):
        if data[key] and _spell(data[key]).lower() not in _NO_ERROR and _as_int(data[key]) not in (0, 200):
            return _failure(data, profile, key, _is_rich_record(profile))
    if isinstance(named := data.get("__type"), str) and named.endswith("Exception"):  # AWS
        return _failure(data, profile, "__type", False)
    return None


def _read_message(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """An object that is little more than a message."""
    keys = profile.keys
    if "message" not in keys or profile.own_fields > 1 or "log" in keys:
        return None
    message = data[keys["message"][0]]
    if isinstance(message, list) and message and isinstance(message[0], dict) and message[0].keys() >= {"loc", "msg"}:
        return _failure(data, profile, keys["message"][0], False, "invalid_arguments")  # as FastAPI refuses a request
    if not isinstance(message, str) or not message.strip() or any(contents_of(data, profile)):
        return None
    return _read_message_with_code(data, profile, message)


def _read_message_with_code(data: dict[str, Any], profile: KeyProfile, message: str) -> ContentVerdict | None:
    """A bare `code` is as often an area code, so unless it is an HTTP error, its message must agree."""
    keys = profile.keys
    key = (keys.get("code") or keys.get("status") or keys["message"])[0]
    status = _as_int(data[key])
    if status is not None and 400 <= status <= 599:
        return _failure(data, profile, key, False, reason_for_http_status(status))
    said = read_prose(message.strip())
    coded = status is not None and not 200 <= status <= 299 and reason_in(message[:200]) is not None
    if coded or (said.state == "failed" and not profile.own_fields):
        return _failure(data, profile, key, is_record=False)
    return EMPTY if said is EMPTY else None


def _is_rich_record(profile: KeyProfile) -> bool:
    return "log" in profile.keys or (profile.has_identity and profile.own_fields >= 3)


def _states_an_error(value: Any) -> bool:
    if isinstance(value, str):
        return value[:20].strip().lower() not in _NO_ERROR
    if isinstance(value, dict):
        return any(value.values()) and value.get("code") not in (0, "0", "ok", "OK")
    if isinstance(value, (list, bool)):
        return bool(value)
    return isinstance(value, int) and 400 <= value <= 599  # any other number is a count or a measurement


def _failure(
    data: dict[str, Any], profile: KeyProfile, key: str, is_record: bool, reason: Reason | None = None
) -> ContentVerdict:
    telling = [key, *(key for role in ("error", "errno", "code", "message") for key in profile.keys.get(role, ()))]
    fields = {key: data[key] for key in telling if key == telling[0] or data[key]}
    evidence = ", ".join(f"{key}: {_spell(value)}" for key, value in fields.items())
    code = _code_in(fields)
    if reason is None:
        stated = data.get("reason")
        reason = (
            REASONS.get(stated) if isinstance(stated, str) and stated not in ("guardrail", "breaker_open") else None
        )
    return failure(evidence, reason, code, "record" if is_record else None)


def _code_in(fields: dict[str, Any]) -> str | None:
    for key, value in fields.items():
        error = value[0] if isinstance(value, list) and value else value
        if isinstance(error, dict):
            error = error.get("code") or error.get("Code") or error.get("type")
        elif "code" not in key.lower() and not (isinstance(error, str) and "_" in error and error.isupper()):
            continue
        if code := as_code(error):
            return code
    return None


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return value[:200]
    try:
        return msgspec.json.encode(value)[:200].decode("utf-8", "ignore")
    except RecursionError:  # it was parsed from higher up the stack
        log.debug("an error is nested too deeply to quote")
        return "…"


def _as_int(value: Any) -> int | None:
    if isinstance(value, str) and len(value) < 10 and value.removeprefix("-").isdecimal():
        return int(value)
    return value if type(value) is int and value.bit_length() <= 64 else None

"""The ways in which real APIs report status, errors, HTTP codes and exit codes in structured data."""

import logging
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from loopwatch_core.outcome.emptiness import counts_nothing, is_wrapped_nothing
from loopwatch_core.outcome.key_profile import KeyProfile, contents_of, profile_of
from loopwatch_core.outcome.prose import read_prose
from loopwatch_core.outcome.reasons import RESULTS, as_code, failure, reason_for_http_status, reason_in
from loopwatch_core.outcome.summary import EMPTY, OK, ContentVerdict, Doubt
from loopwatch_core.outcome.terminals import exit_verdict, is_test_report
from loopwatch_core.outcome.wording import verdict_of
from loopwatch_core.vocabulary import REASONS, Reason

log = logging.getLogger(__name__)

_GOOD_CODES = frozenset({0, 1, *range(200, 400), 1000, 10000, 20000, 100000})
_MESSAGE_LENGTH = 400
_BY_GRAMMAR = (".tells_of_failure", ".cannot_be_done")  # the rules for a message are surer than these


def read_status_fields(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """OK if they declare that all went well, and None if they say nothing."""
    keys = profile.keys
    said = (
        (_read_exit_code(data, keys) if "exit" in keys else None)
        or _read_flags(data, profile)
        or (_read_status(data, profile) if "status" in keys or "http" in keys else None)
        or (_read_errors(data, profile) if "error" in keys else None)
        or (_read_error_codes(data, profile) if "errno" in keys or "__type" in data else None)
        or (_read_header(data, profile) if "header" in keys or _has_message_block(data, keys) else None)
        or (_read_message(data, profile) if "message" in keys else None)
        or (_read_code(data, profile) if "code" in keys or "caption" in keys or "message" in keys else None)
    )
    if said is not None and said.state == "failed" and _reports_on_tests(data, profile):
        return replace(said, doubt="tests")
    return said


def _read_exit_code(data: dict[str, Any], keys: dict[str, list[str]]) -> ContentVerdict | None:
    key = keys["exit"][0]
    code = _as_int(data[key])
    if code is None:
        is_failure = _meaning(data[key]) in ("failed", "reported")
        return failure(f"{key}: {data[key].lower()}", rule="structure.status") if is_failure else None
    has_output = any(data[key] for role in ("output", "payload", "error", "message") for key in keys.get(role, ()))
    return exit_verdict(code, has_output, f"{key}: {code}")


def _reports_on_tests(data: dict[str, Any], profile: KeyProfile) -> bool:
    if type(data.get("passed")) is int and type(data.get("failed")) is int:
        return True
    outputs = (data[key] for role in ("output", "payload") for key in profile.keys.get(role, ()))
    return any(isinstance(output, str) and is_test_report(output) for output in outputs)


def _read_flags(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    for key in profile.keys.get("failed", ()):
        if data[key] is True:
            return _failure(data, profile, key, "success_flag")
    for key in profile.keys.get("success", ()):
        if data[key] is False or data[key] in ("false", "False") or (data[key] == 0 and _explains(data, profile)):
            return _failure(data, profile, key, "success_flag")
        if data[key] is True:
            return OK
    return None


def _read_status(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    good = None
    for key in (*profile.keys.get("status", ()), *profile.keys.get("http", ())):
        value = data[key]
        meaning = _meaning(value)
        if meaning == "ok":
            good = OK
        elif meaning == "empty":
            return EMPTY
        elif meaning == "reported":
            is_partial = value[:7].lower() == "partial"
            said = _failure(data, profile, key, "status", "partial" if is_partial else None)
            return replace(said, doubt="record" if profile.has_identity else said.doubt or "state")
        elif meaning == "failed":
            return _failure(data, profile, key, "status")
        elif 400 <= (status := _as_int(value) or 0) <= 599:
            return _failure(data, profile, key, "http_status", reason_for_http_status(status))
        elif value is False and (not profile.own_fields or _explains(data, profile)):
            return _failure(data, profile, key, "status")
        elif not profile.has_identity and (told := _read_spelled_status(value, profile)):
            return told
    return good


def _read_spelled_status(value: Any, profile: KeyProfile) -> ContentVerdict | None:
    """A status that is an object of its own, or a sentence."""
    if isinstance(value, dict):
        return _read_inner_status(value)
    if isinstance(value, str) and profile.own_fields <= 1 and " " in value:
        said = _read_wording(value)
        return replace(said, doubt="state") if said and said.state == "failed" else said
    return None


def _has_message_block(data: dict[str, Any], keys: dict[str, list[str]]) -> bool:
    return "message" in keys and type(data[keys["message"][0]]) is dict


def _read_header(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """A block about the reply counts where the reply holds nothing else."""
    if profile.has_identity or any(map(_holds_data, contents_of(data, profile))):
        return None
    blocks = [data[key] for role in ("header", "message") for key in profile.keys.get(role, ())]
    blocks = [block for block in blocks if isinstance(block, dict)]
    if said := next(filter(None, map(_read_inner_status, blocks)), None):
        return replace(said, doubt="record") if any(data[key] for key in profile.own) else said
    return EMPTY if not profile.own_fields and any(map(counts_nothing, blocks)) else None


def _read_inner_status(block: dict[str, Any]) -> ContentVerdict | None:
    errors = profile_of(block).keys.get("error", ())
    flat = {key: value for key, value in islice(block.items(), 32) if not isinstance(value, dict) or key in errors}
    said = read_status_fields(flat, profile_of(flat))
    return said if said is not None and said.state == "failed" else None


def _read_errors(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    if "verdict" in profile.keys:
        return None
    for key in profile.keys["error"]:
        value = data[key]
        if type(value) is list and profile.has_identity and all(_is_column(data[own], value) for own in profile.own):
            continue
        if _states_an_error(value) or (type(value) is int and value and key == "error" and _explains(data, profile)):
            beside_results = key.lower() == "errors" and any(map(_holds_data, contents_of(data, profile)))
            return _failure(data, profile, key, "error_field", "partial" if beside_results else None)
        if value == {} and key == "error" and not any(data[other] for other in (*profile.own, *profile.contents)):
            return _failure(data, profile, key, "error_field")  # what JSON.stringify makes of an Error
    return None


def _read_error_codes(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """Codes whose key says that they are of an error. 0 is success."""
    for key in profile.keys.get("errno", ()):
        if data[key] and _meaning(data[key]) not in ("ok", "no_error") and _as_int(data[key]) not in (0, 200):
            return _failure(data, profile, key, "error_code")
    if isinstance(named := data.get("__type"), str) and named.endswith("Exception"):  # AWS
        return _failure(data, profile, "__type", "error_code")
    return None


def _read_message(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """An object that is little more than a message."""
    keys = profile.keys
    if profile.own_fields > 1 or "log" in keys or "verdict" in keys:
        return None
    key = keys["message"][0]
    message = data[key]
    if isinstance(message, list) and message and isinstance(message[0], dict) and message[0].keys() >= {"loc", "msg"}:
        return _failure(data, profile, key, "lone_detail", "invalid_arguments")  # as FastAPI refuses a request
    if _meaning(data.get("result")) in ("failed", "reported"):  # the result is itself a status
        return _failure(data, profile, "result", "status")
    if not isinstance(message, str) or not message.strip() or any(map(_holds_data, contents_of(data, profile))):
        return None
    return _read_message_with_code(data, profile, message)


def _read_message_with_code(data: dict[str, Any], profile: KeyProfile, message: str) -> ContentVerdict | None:
    """A bare `code` is as often an area code, so beside other fields its message must agree."""
    keys = profile.keys
    key = (keys.get("code") or keys.get("status") or keys.get("http") or keys["message"])[0]
    code = _as_int(data[key])
    if code is not None and 400 <= code <= 599:
        return _failure(data, profile, key, "http_status", reason_for_http_status(code))
    said = _read_wording(message) or (_read_wording(data[key]) if "code" in keys and type(data[key]) is str else None)
    if said is not None and said.state != "failed":
        return None if said is OK else said
    if code is not None and not 200 <= code <= 299:
        is_odd = code not in _GOOD_CODES and not profile.own_fields
        if is_odd or said is not None or reason_in(message[:200]) is not None:
            return _failure(data, profile, key, "error_code")
    if _is_named_error(data, profile, key):
        return _failure(data, profile, key, "error_code")
    # FastAPI and Django REST framework say no more than this, and GitHub adds only a link.
    if (data.keys() == {"detail"} or (len(data) == 2 and "manual" in keys)) and not _is_about_another(said):
        return _failure(data, profile, key, "lone_detail")
    if said is None or profile.has_identity or (profile.own_fields and data[profile.own[0]] and "code" not in keys):
        return None
    return replace(_failure(data, profile, key, ""), rule=said.rule, doubt=said.doubt)


def _is_about_another(said: ContentVerdict | None) -> bool:
    return said is not None and said.doubt is not None and not said.rule.endswith(_BY_GRAMMAR)


def _is_named_error(data: dict[str, Any], profile: KeyProfile, key: str) -> bool:
    """Whether a message comes with an error's name, such as `ZONE_CONFLICT`, as its code or in another field."""
    if profile.own_fields:
        name = data[profile.own[0]]
        if isinstance(name, str) and name.isupper() and (rule := RESULTS.first(("message",), name[:60])):
            return rule.id == "format.error_code"
        return profile.has_identity and _meaning(name) == "failed"
    return "code" in profile.keys and _as_int(data[key]) is None and _names_a_fault(data[key])


def _names_a_fault(code: Any) -> bool:
    return isinstance(code, str) and reason_in(code[:60]) is not None


def _read_code(data: dict[str, Any], profile: KeyProfile) -> ContentVerdict | None:
    """A code among other fields, which counts only if it is no usual one and the words beside it agree."""
    keys = profile.keys
    key = next((key for role in ("code", "http", "status") for key in keys.get(role, ())), None)
    if key is None or "log" in keys or "verdict" in keys or type(code := data[key]) not in (int, str):
        return None
    if _as_int(code) in _GOOD_CODES or (_as_int(code) is None and not _names_a_fault(code)):
        return None
    texts = (data[key] for role in ("message", "caption") for key in keys.get(role, ()))
    told = (_read_wording(text) for text in texts if isinstance(text, str) and len(text) <= _MESSAGE_LENGTH)
    if not any(said and said.state == "failed" for said in told) or any(map(_holds_data, contents_of(data, profile))):
        return None
    said = _failure(data, profile, key, "error_code")
    return replace(said, doubt="record") if profile.has_identity or profile.own_fields > 4 else said


def _read_wording(message: str) -> ContentVerdict | None:
    if _meaning(message) == "ok":  # as most replies say, and it needs no scan
        return OK
    message = message[:_MESSAGE_LENGTH].strip()
    said = read_prose(message) if message else OK
    if said is not OK and not said.rule.endswith(_BY_GRAMMAR):
        return said if said.state in ("failed", "empty") or said.rule.startswith("unread.") else None
    rule = RESULTS.first(("message",), message)
    return verdict_of(rule, message) if rule else None if said is OK else said


def _meaning(value: Any) -> str:
    """What the lexicon says of a status's value."""
    if not isinstance(value, str):
        return ""
    word = value[:40].strip().lower().replace(" ", "_")
    rule = RESULTS.words("status").get(word)
    return rule.means if rule else "failed" if word.endswith("_error") else ""


def _explains(data: dict[str, Any], profile: KeyProfile) -> bool:
    return any(data[key] for role in ("message", "errno") for key in profile.keys.get(role, ()))


def _is_column(values: Any, beside: list[Any]) -> bool:
    return type(values) is list and len(values) == len(beside) and all(type(each) is not dict for each in beside[:1])


def _holds_data(payload: Any) -> bool:
    return any(payload.values()) if isinstance(payload, dict) else bool(payload) and not is_wrapped_nothing(payload)


def _states_an_error(value: Any) -> bool:
    if isinstance(value, str):
        return value[:20].strip() not in ("", "0") and _meaning(value) not in ("ok", "no_error")
    if isinstance(value, dict):
        return any(value.values()) and value.get("code") not in (0, "0", "ok", "OK")
    if isinstance(value, (list, bool)):
        return bool(value)
    return isinstance(value, int) and 400 <= value <= 599  # any other number is a count or a measurement


def _failure(
    data: dict[str, Any], profile: KeyProfile, key: str, rule: str, reason: Reason | None = None
) -> ContentVerdict:
    telling = [
        key,
        *(key for role in ("error", "errno", "code", "message", "caption") for key in profile.keys.get(role, ())),
    ]
    fields = {key: data[key] for key in telling if key == telling[0] or data[key]}
    evidence = ", ".join(f"{key}: {_spell(value)}" for key, value in fields.items())
    if reason is None:
        stated = data.get("reason")
        reason = (
            REASONS.get(stated) if isinstance(stated, str) and stated not in ("guardrail", "breaker_open") else None
        )
    is_record = "log" in profile.keys or (profile.has_identity and profile.own_fields >= 3)
    doubt: Doubt | None = "record" if is_record else None
    return failure(evidence, reason, _code_in(fields), doubt, f"structure.{rule}")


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

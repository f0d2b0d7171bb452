"""What an object's keys say before any value is looked at: which is a status, an error, a payload."""

from itertools import islice
from typing import Any

import msgspec

from loopwatch_core.outcome.envelopes import may_be_envelope


def _role(role: str, keys: str) -> dict[str, str]:
    return dict.fromkeys(keys.split(), role)


# Keys are compared in lower case, without separators.
_ROLES = {
    **_role("success", "success ok succeeded successful issuccess"),
    **_role("failed", "iserror haserror failed timedout"),
    **_role("status", "status state outcome stat resultstatus 状态"),
    **_role("http", "statuscode httpstatus httpstatuscode httpcode cod"),
    **_role("exit", "returncode exitcode exitstatus rc"),
    **_role("error", "error errors err exception errormessage errormsg errordescription errortext fault 错误"),
    **_role("errno", "errcode errno errorcode errortype ret retcode subcode"),
    **_role("code", "code"),
    **_role("message", "message msg errmsg detail details reason info statusmessage statustext 消息"),
    **_role("output", "stdout stderr logs"),
    **_role("payload", "result data output response body payload value"),
    **_role("hits", "results items hits documents docs matches records rows entries nodes chunks memories list"),
    **_role("log", "level severity logger loglevel"),
    **_role("verdict", "valid isvalid warnings passed"),
    **_role(
        "meta",
        "type title instance jsonrpc requestid traceid correlationid timestamp time meta metadata headers url path "
        "method query count total page limit offset took elapsed duration retryable retryafter hint suggestion next "
        "documentationurl traceback stack stacktrace tool toolname version command cmd args infocode",
    ),
}
_TELLING_ROLES = ("success", "failed", "status", "http", "exit", "error", "errno", "message")
_IDENTITY = frozenset({"id", "uuid", "name", "number", "key", "createdat", "created", "updatedat", "startedat"})
_MAX_KEYS = 64
_MAX_PROFILES = 2048
_MAX_SHAPE_KEYS = 32


class KeyProfile(msgspec.Struct, frozen=True):
    """What an object's keys alone say. One tool returns the same keys again and again, so this is cached."""

    keys: dict[str, list[str]]  # by role
    own_fields: int  # keys that belong to no envelope
    has_identity: bool
    shape: str
    may_be_envelope: bool
    may_fail: bool  # it has a flag, a status, an error or a code
    status: str  # where a status is all that could tell of a failure, its key
    contents: tuple[str, ...]  # the keys of its payload


_profiles: dict[tuple[str, ...], KeyProfile] = {}


def profile_of(data: dict[str, Any]) -> KeyProfile:
    keys = tuple(data)
    return _profiles.get(keys) or _remember_profile(keys)


def _remember_profile(keys: tuple[str, ...]) -> KeyProfile:
    if len(keys) > _MAX_KEYS:
        return _profile(keys[: _MAX_KEYS // 2] + keys[-_MAX_KEYS // 2 :])
    if len(_profiles) >= _MAX_PROFILES:
        _profiles.clear()
    profile = _profile(keys)
    if sum(map(len, keys)) <= 40 * _MAX_KEYS:
        _profiles[keys] = profile
    return profile


def _profile(keys: tuple[str, ...]) -> KeyProfile:
    by_role: dict[str, list[str]] = {}
    own_fields, has_identity = 0, False
    for key in keys:
        word = key[:40].lower().replace("_", "").replace("-", "").replace(" ", "")
        if role := _ROLES.get(word) or ("payload" if key.endswith("_response") and len(keys) <= 2 else None):
            by_role.setdefault(role, []).append(key)
        else:
            own_fields += 1
            has_identity |= word in _IDENTITY or key.endswith(("_id", "Id", "ID"))
    # Keys that are data, such as names or dates, are no part of a format.
    fields = sorted(key for key in keys if len(key) <= 40 and key.isidentifier())
    telling = [key for role in _TELLING_ROLES for key in by_role.get(role, ())]
    return KeyProfile(
        keys=by_role,
        own_fields=own_fields,
        has_identity=has_identity,
        shape="object:" + ",".join(fields[:_MAX_SHAPE_KEYS]),
        may_be_envelope=may_be_envelope(keys),
        may_fail=bool(telling),
        status=telling[0] if len(telling) == 1 and "status" in by_role else "",
        contents=(*by_role.get("payload", ()), *by_role.get("hits", ())),
    )


def is_a_record(item: Any) -> bool:
    """A list that starts with one is the commonest good result."""
    if type(item) is not dict:
        return False
    profile = profile_of(item)
    return not (profile.may_fail or profile.may_be_envelope)


def own_values(data: dict[str, Any]) -> list[Any]:
    return [value for key, value in islice(data.items(), _MAX_KEYS) if key.lower() not in _ROLES]


def contents_of(data: dict[str, Any], profile: KeyProfile) -> list[Any]:
    return [data[key] for key in profile.contents]

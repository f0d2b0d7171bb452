"""What an object's keys say before any value is looked at: which is a status, an error, a payload."""

from typing import Any

import msgspec

from loopwatch_core.lexicon import clear_on_change
from loopwatch_core.outcome.envelopes import may_be_envelope
from loopwatch_core.outcome.reasons import RESULTS

_TELLING_ROLES = ("success", "failed", "status", "http", "exit", "error", "errno", "message", "header")
_REPLIES = ("_response", "Response", "_result", "Result")
_MAX_KEYS = 64
_MAX_PROFILES = 2048
_MAX_SHAPE_KEYS = 32


class KeyProfile(msgspec.Struct, frozen=True):
    """What an object's keys alone say. One tool returns the same keys again and again, so this is cached."""

    keys: dict[str, list[str]]  # by role
    own: tuple[str, ...]  # keys that belong to no envelope
    own_fields: int  # their number
    has_identity: bool
    shape: str
    may_be_envelope: bool
    may_fail: bool  # it has a flag, a status, an error or a code
    status: str  # where a status is all that could tell of a failure, its key
    contents: tuple[str, ...]  # the keys of its payload
    wrapped: tuple[str, ...]  # with no payload, the few own keys under which an error could stand


_profiles: dict[tuple[str, ...], KeyProfile] = {}
clear_on_change(_profiles.clear)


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
    own, has_identity = [], False
    roles = RESULTS.words("field")
    for key in keys:
        rule = roles.get(key[:40].lower().replace("_", "").replace("-", "").replace(" ", ""))
        role = rule.means if rule else "payload" if key.endswith(_REPLIES) and len(keys) <= 2 else ""
        if role and role != "identity":
            by_role.setdefault(role, []).append(key)
        if role in ("", "identity", "caption"):
            own.append(key)
            has_identity |= role == "identity" or key.endswith(("_id", "Id", "ID"))
    # Keys that are data, such as names or dates, are no part of a format.
    fields = sorted(key for key in keys if len(key) <= 40 and key.isidentifier())
    telling = [key for role in _TELLING_ROLES for key in by_role.get(role, ())]
    if "caption" in by_role:
        telling += by_role.get("code", ())
    contents = (*by_role.get("payload", ()), *by_role.get("hits", ()))
    return KeyProfile(
        keys=by_role,
        own=tuple(own),
        own_fields=len(own),
        has_identity=has_identity,
        shape="object:" + ",".join(fields[:_MAX_SHAPE_KEYS]),
        may_be_envelope=may_be_envelope(keys),
        may_fail=bool(telling),
        status=telling[0] if len(telling) == 1 and "status" in by_role else "",
        contents=contents,
        wrapped=tuple(own) if len(own) <= 2 and not contents else (),
    )


def is_a_record(item: Any) -> bool:
    """A list that starts with one is the commonest good result."""
    if type(item) is not dict:
        return False
    profile = profile_of(item)
    return not (profile.may_fail or profile.may_be_envelope)


def contents_of(data: dict[str, Any], profile: KeyProfile) -> list[Any]:
    return [data[key] for key in profile.contents]

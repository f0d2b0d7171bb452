"""Whether an object is a reply that found nothing: its containers are empty, and the rest is bookkeeping."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any, Final

from loopwatch_core.outcome.key_profile import KeyProfile, profile_of
from loopwatch_core.outcome.summary import BLANK, EMPTY, ContentVerdict

_MAX_DEPTH: Final = 4
_MAX_FIELDS: Final = 32
_MAX_OWN_FIELDS: Final = 12  # with more, it is a record that has an empty list in it
_ECHO_LENGTH: Final = 60  # characters of a text that may only repeat an argument
_MAX_ECHOES: Final = 2
_MAY_HOLD_DATA: Final = ("status", "message", "output", "success")  # as a list of states does

_COUNTER: Final = re.compile(r"count|total|^(?:n|num|nb)_|^num(?:ber_?of|found)|^found$|^hits?$|page", re.IGNORECASE)
_BETTER_EMPTY: Final = re.compile(
    r"err|warn|fail|issue|problem|violation|conflict|missing|skipped|invalid|tags|labels|messages|logs", re.IGNORECASE
)


def read_emptiness(data: dict[str, Any], depth: int = 0) -> ContentVerdict | None:
    """None if it holds something."""
    profile = profile_of(data)
    return None if profile.own_fields > _MAX_OWN_FIELDS else _read_containers(data, profile, depth)


def _read_containers(data: dict[str, Any], profile: KeyProfile, depth: int) -> ContentVerdict | None:
    has_empty_list = has_empty_payload = counts_zero = has_measures = False
    echoes = 0
    # Beside an empty list of hits, only another list of records is data. The rest is about the request.
    has_no_hits = not profile.has_identity and any(data[key] == [] for key in profile.contents)
    for key in islice((*profile.contents, *profile.own), _MAX_FIELDS):
        value = data[key]
        if value == [] or is_wrapped_nothing(value):
            has_empty_list |= not is_better_empty(key)
            has_empty_payload |= key in profile.contents
        elif isinstance(value, (list, dict)) and value:
            if isinstance(value, dict) and depth < _MAX_DEPTH and _is_hollow(value, depth):
                has_empty_list = True
            elif not (_is_bookkeeping(key, value) or (has_no_hits and key in profile.own and not _has_records(value))):
                return None
        elif _is_counter(key):
            counts_zero |= value in (0, "0") and value is not False
        elif value and key in profile.contents:
            return None
        elif isinstance(value, str) and len(value) <= _ECHO_LENGTH:
            echoes += bool(value)
        else:
            has_measures |= bool(value)
    if not has_empty_list or _holds_data_elsewhere(data, profile) or data.get("rowCount"):  # rows were changed
        return None
    counts_zero = counts_zero or any(data[key] in (0, "0") for key in profile.keys.get("count", ()))
    if counts_zero or (has_empty_payload and not profile.has_identity):
        return EMPTY
    if has_measures or echoes > _MAX_ECHOES - profile.has_identity:
        return None
    return BLANK if profile.has_identity else EMPTY  # a cart with no items may have been found, or just made


def _holds_data_elsewhere(data: dict[str, Any], profile: KeyProfile) -> bool:
    values = (data[key] for role in _MAY_HOLD_DATA for key in profile.keys.get(role, ()))
    return any(type(value) in (list, dict) and value for value in values)


def _has_records(value: list[Any] | dict[str, Any]) -> bool:
    if isinstance(value, dict) and profile_of(value).has_identity:
        return True
    lists = [value] if isinstance(value, list) else islice(value.values(), _MAX_FIELDS)
    return any(type(each) is list and each and type(each[0]) not in (int, float) for each in lists)


def is_wrapped_nothing(value: Any) -> bool:
    """No hit for the one query of a batch: `[[]]` or `[{"total": 0, "places": []}]`."""
    if type(value) is not list or len(value) != 1:
        return False
    only = value[0]
    if type(only) is not dict:
        return bool(only == [])
    return not any(only.values()) and any(each == [] and not is_better_empty(key) for key, each in only.items())


def counts_nothing(block: dict[str, Any]) -> bool:
    """Whether a block about a reply says that there are no results."""
    return any(block[key] in (0, "0") for key in profile_of(block).keys.get("count", ()))


def is_all_null(data: Any, depth: int = 0) -> bool:
    """Whether nothing but nulls lies under an object's keys, as GraphQL says that it found nothing."""
    if type(data) is not dict or depth > _MAX_DEPTH:
        return data is None
    return all(is_all_null(value, depth + 1) for value in data.values())


def _is_hollow(data: dict[str, Any], depth: int) -> bool:
    return (depth == 0 and is_all_null(data)) or read_emptiness(data, depth + 1) is EMPTY


def _is_bookkeeping(key: str, value: list[Any] | dict[str, Any]) -> bool:
    """A histogram whose bars are all at zero, or a block about the request or its count."""
    if isinstance(value, list):
        return all(isinstance(bar, dict) and bar.get("count") == 0 for bar in value[:_MAX_FIELDS])
    counts_zero = any(count in (0, "0") and _is_counter(name) for name, count in islice(value.items(), _MAX_FIELDS))
    return counts_zero or _is_counter(key) or "request_id" in value or "requestId" in value


@lru_cache(maxsize=1024)
def _is_counter(key: str) -> bool:
    return _COUNTER.search(key.replace("ccount", "").replace("country", "").replace("discount", ""), 0, 40) is not None


def is_better_empty(key: str) -> bool:
    return _BETTER_EMPTY.search(key, 0, 40) is not None

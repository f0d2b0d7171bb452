"""Findings' codes, as people type them and as reports show them. A newer agent may send one that we do not know."""

import re
from collections.abc import Iterable
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE, FindingType

_CODE: Final = re.compile(r"(?:FDB-?)?(\d{1,3})", re.ASCII)


def codes_in(given: Iterable[str], name: str) -> tuple[str, ...]:
    """The findings' codes that a user typed.

    Only the form is checked. `name` is the flag or parameter, for the message of a UsageError.
    """
    codes = []
    for word in re.findall(r"[^,|\s]+", ",".join(given).upper()):
        if (number := _CODE.fullmatch(word)) is None:
            raise UsageError(f"{name}: {word[:40]!r} is not a finding's code, such as FDB-008.")
        codes.append(f"FDB-{int(number[1]):03}")
    return tuple(dict.fromkeys(codes))


def finding_type(code: str) -> FindingType:
    unknown = "This version of the processor does not know the code. Upgrade it to the version of the agents."
    return CATALOGUE.get(code) or FindingType(code, "unknown finding", "warning", unknown, "", "", "")


def title(code: str) -> str:
    return f"{code} {finding_type(code).name}"


def is_tag(code: str) -> bool:
    """Whether the code is a tag, which is for searching by and is never ranked."""
    return finding_type(code).severity == "info"

"""The runbook entry of each alert, for its description, the processor's page and the docs."""

from functools import cache
from pathlib import Path
from typing import Final

import msgspec

_SOURCE: Final = Path(__file__).with_name("runbooks.yaml")


class Runbook(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    symptom: str
    causes: str
    fix: str
    check: str = ""
    query: str = ""


@cache
def entries() -> dict[str, Runbook]:
    return {entry.name: entry for entry in msgspec.yaml.decode(_SOURCE.read_bytes(), type=list[Runbook])}

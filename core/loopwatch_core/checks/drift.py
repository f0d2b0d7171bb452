"""A tool's result format drifting (FDB-004). The one rule that learns from earlier runs."""

from collections import Counter
from functools import lru_cache
from typing import Final

from msgspec import Struct

from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.names import is_safe_name

RESULTS_TO_LEARN: Final = 20
MAX_TOOLS: Final = 10_000
_HIDDEN: Final = "#"
_TYPES: Final = {"object": "an object", "array": "a list", "text": "text"}


def hide_field_names(shape: str) -> str:
    """A shape that can be exported with content capture off: an object's keys may be content."""
    kind, _, fields = shape.partition(":")
    if not fields:
        return shape
    return f"{kind}:" + ",".join(f"{_HIDDEN}{digest(field) & 0xFFFF:04x}" for field in fields.split(","))


@lru_cache(maxsize=1024)
def without_private_fields(shape: str) -> str:
    """A shape that can be stored: an object may be keyed by ids or by secrets."""
    kind, colon, fields = shape.partition(":")
    return kind + colon + ",".join(field for field in fields.split(",") if is_safe_name(field.removeprefix(_HIDDEN)))


class _Format(Struct, gc=False, omit_defaults=True):
    shape: str  # the last one seen
    fields: frozenset[str] | None = None  # that every result had; None while there has been only one shape
    results: int = 1
    varies: bool = False  # its type has gone back and forth, as a proxy tool's does
    changes: int = 0


class DriftDetector(Struct):
    """Learns the format of each tool's results, and reports when it changes."""

    formats: dict[str, _Format] = {}

    def observe(self, service: str, step: Step, shape: str) -> Finding | None:
        """Takes `ok` results only: an error or an empty result rightly looks different."""
        key = f"{service}\0{step.name}"
        known = self.formats.get(key)
        if known is None:
            if len(self.formats) >= MAX_TOOLS:
                self._make_room()
            self.formats[key] = _Format(shape)
            return None
        if shape == known.shape or known.varies:
            known.results += 1
            return None
        change = _learn(known, shape)
        return Finding("FDB-004", step, f"{step.name} {change}") if change else None

    def _make_room(self) -> None:
        """Formats that have not settled go first, and of those the noisiest service's oldest."""
        services = {key: key.partition("\0")[0] for key in self.formats}
        sizes = Counter(services.values())

        def worth(key: str) -> tuple[bool, int]:
            known = self.formats[key]
            return known.results >= RESULTS_TO_LEARN or known.varies, -sizes[services[key]]

        for key in sorted(self.formats, key=worth)[: MAX_TOOLS // 4]:
            del self.formats[key]


def _learn(known: _Format, shape: str) -> str | None:
    """Takes in a new shape, and describes it if it breaks a format that was settled."""
    results, was, now = known.results, known.shape.partition(":")[0], shape.partition(":")[0]
    fields = _fields(shape)
    if known.fields is None:
        known.fields = _fields(known.shape)
    lost = known.fields - fields
    known.shape = shape
    if was == now and not lost:
        known.results += 1
        return None
    settled = results >= RESULTS_TO_LEARN
    # One field of many that goes missing is more likely optional than gone.
    gutted = was != now or 3 * len(lost) >= len(known.fields)
    known.fields = fields if was != now or (settled and gutted) else known.fields & fields
    if not gutted:
        return None
    known.results = 1
    known.changes = 0 if results >= 50 * RESULTS_TO_LEARN else known.changes + 1
    known.varies = known.changes > 3
    # A tool that returns text, such as a shell or a file reader, may return any text, JSON included.
    if not settled or was == "text" or known.changes > 1 + (results >= 5 * RESULTS_TO_LEARN):
        return None
    if was != now:
        return f"returned {_TYPES.get(now, now)}, after {_TYPES.get(was, was)} {results} times running"
    names = sorted(name for name in lost if not name.startswith(_HIDDEN))
    return f"lost {len(lost)} field(s) that its last {results} results had" + (f": {', '.join(names)}" if names else "")


def _fields(shape: str) -> frozenset[str]:
    return frozenset(filter(None, shape.partition(":")[2].split(",")))

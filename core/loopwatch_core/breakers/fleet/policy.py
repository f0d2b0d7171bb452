"""A fleet breaker's name and thresholds, and what one call says about its tool.

Agents and the processor both name breakers here, since they must arrive at the same name.
"""

import hashlib
from functools import lru_cache
from typing import Final, Literal, NamedTuple, get_args

from msgspec import Struct

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.text import masking
from loopwatch_core.text.excerpts import encodable
from loopwatch_core.vocabulary import Outcome

State = Literal["closed", "open", "half_open", "forced_open", "disabled"]
STATES: Final[tuple[State, ...]] = get_args(State)

_LONGEST: Final = 200
_LONGEST_KEY: Final = 128


class BreakerId(NamedTuple):
    service: str
    environment: str
    tool: str
    key: str = ""

    @property
    def whole_tool(self) -> "BreakerId":
        """An operator's word on this one holds for every key."""
        return BreakerId(self.service, self.environment, self.tool)

    def fits(self, pattern: "BreakerId") -> bool:
        """An empty field of the pattern fits anything."""
        return all(wanted in ("", mine) for mine, wanted in zip(self, pattern, strict=True))

    def __str__(self) -> str:
        key = f"[{self.key}]" if self.key else ""
        return f"{self.tool}{key} of {self.service} ({self.environment})"


def as_part(text: str) -> str:
    """A part of an id, as the processor reads it from a span."""
    text = encodable(text[:_LONGEST])
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text


def as_key(value: object) -> str:
    """From the value of a tool's `breaker_key` argument."""
    return as_part(_without_secret(str(value)[:_LONGEST_KEY]))


@lru_cache(maxsize=1024)
def _without_secret(key: str) -> str:
    """People read and type a key, so it stays as it is, unless it looks like a credential."""
    return key if masking.render(key) == key else hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:16]


# failure  counts against the tool
# answer   the tool is there, whatever it said
# nothing  the call may never have reached it
Effect = Literal["failure", "answer", "nothing"]

# With content capture off, a good call of another emitter is `unverified`.
ANSWERED: Final[frozenset[Outcome]] = frozenset({"ok", "empty", "unverified"})

_OUTAGES: Final = frozenset({"timeout", "unavailable"})
_CREDENTIALS: Final = frozenset({"auth", "rate_limited"})
_JITTER: Final = 0.2
_MOST_DOUBLINGS: Final = 64


class BreakerPolicy(Struct, frozen=True):
    """Each field is the setting of that name, less its `fleet_`."""

    window: float
    min_runs: int
    min_calls: int
    failure_rate: float
    failures_running: int
    open_time: float
    max_open_time: float
    probes: int
    probe_timeout: float

    @classmethod
    def of(cls, settings: Settings) -> "BreakerPolicy":
        return cls(*(getattr(settings, f"fleet_{name}") for name in cls.__struct_fields__))

    def time_open(self, trips: int, chance: float) -> float:
        """Doubles with each trip running. `chance`, from 0 to 1, only shortens it, so that the cap holds."""
        full = min(self.open_time * 2.0 ** min(trips - 1, _MOST_DOUBLINGS), self.max_open_time)
        return full * (1 - _JITTER * chance)

    @property
    def time_half_open(self) -> float:
        """With no word from any probe for this long, it closes: what opened it is old news."""
        return max(self.window, self.max_open_time, 2 * self.probe_timeout)


def effect_of(verdict: Verdict, rule: ToolRule) -> Effect:
    if verdict.outcome in ANSWERED:
        return "answer"
    # The code is how another emitter's span shows the result that a breaker gave in the tool's place.
    if verdict.outcome != "failed" or "breaker_open" in (verdict.reason, (verdict.code or "").lower()):
        return "nothing"
    if verdict.rests_on_wording:
        return "nothing"
    reason = verdict.reason
    if reason in _OUTAGES or reason in (rule.fleet_reasons or ()):
        return "failure"
    if reason in _CREDENTIALS and rule.shared_credentials:
        return "failure"
    return "nothing" if reason == "invalid_arguments" else "answer"

"""The thresholds, and what one call says about its tool."""

from typing import Final, Literal

from msgspec import Struct

from loopwatch_core.rules import ToolRule
from loopwatch_core.settings import Settings
from loopwatch_core.verdicts import Verdict
from loopwatch_core.vocabulary import Outcome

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
    reason = verdict.reason
    if reason in _OUTAGES or reason in (rule.fleet_reasons or ()):
        return "failure"
    if reason in _CREDENTIALS and rule.shared_credentials:
        return "failure"
    return "nothing" if reason == "invalid_arguments" else "answer"

"""What is stored about policies. Times are in nanoseconds."""

from typing import Literal, NamedTuple

from msgspec import Struct

from loopwatch_core.policies import DEFAULT

Action = Literal["added", "canary_started", "canary_ended", "promoted", "overridden", "rolled_back", "flagged"]
# What a canary had shown when it stopped. `no_difference` also covers too little evidence of one.
Result = Literal["", "better", "worse", "no_difference", "not_evaluated"]


class PolicyTarget(NamedTuple):
    """A policy, in the agents of one service and environment."""

    service: str
    environment: str
    name: str

    @property
    def place(self) -> str:
        return f"{self.service} ({self.environment})"


class PolicyVersion(Struct, frozen=True, kw_only=True):
    name: str
    number: int
    value: str
    is_json: bool
    service: str  # that it was added for
    environment: str
    at: int
    who: str
    why: str
    answers: str = ""  # a proposal's id or a trace id
    signal_at: int = 0  # of the first signal there


class Canary(Struct, frozen=True):
    number: int
    share: float
    began: int
    until: int

    @property
    def salt(self) -> str:
        return f"{self.number}:{self.began}"


class PolicyState(Struct, frozen=True):
    target: PolicyTarget
    current: int = DEFAULT
    earlier: tuple[int, ...] = ()  # what rollbacks go back to, the next one last
    since: int = 0
    expired: bool = False
    canary: Canary | None = None


class PolicyChange(Struct, frozen=True):
    target: PolicyTarget
    number: int
    action: Action
    at: int
    who: str  # empty for the processor
    why: str
    result: Result = ""

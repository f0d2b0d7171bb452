"""What a drill and the agent under it tell each other.

They share a private folder. The drill writes the fault into `PLAN` and holds a lock on that file for as long as it
runs; without the lock the plan means nothing. Every process of the agent appends lines to `EVENTS`.
"""

from typing import Final, Literal, get_args

from msgspec import Struct

from loopwatch_core.vocabulary import Delivery, Kind, Reason, Response

FOLDER_VARIABLE: Final = "_LOOPWATCH_DRILL"
PLAN: Final = "plan.json"
EVENTS: Final = "events.jsonl"

FaultName = Literal[
    "tool-error", "tool-exception", "tool-null", "tool-empty", "memory-exception", "memory-silent", "guardrail-block"
]
FAULT_NAMES: Final[dict[str, FaultName]] = {name: name for name in get_args(FaultName)}

# For each reason that a fault can have, the words in which a dependency says so.
FAILURES: Final[dict[Reason, str]] = {
    "timeout": "the request timed out",
    "unavailable": "503 Service Unavailable",
    "rate_limited": "429 Too Many Requests",
    "auth": "401 Unauthorized",
    "parse_error": "JSONDecodeError: Expecting value",
    "invalid_arguments": "invalid argument",
    "not_found": "404 Not Found",
    "rejected": "insufficient balance",
    "exception": "something went wrong",
    "error_result": "something went wrong",
}


class Fault(Struct, frozen=True):
    name: FaultName
    target: str = ""  # a step's name; by default the first step that fits
    reason: Reason = "timeout"
    rule: str = "drill"  # of the guardrail

    @property
    def is_for_memory(self) -> bool:
        return self.name.startswith("memory-")


class Met(Struct, frozen=True, tag=True):
    """The agent has a step of this name."""

    kind: Kind
    name: str


class Injected(Struct, frozen=True, tag=True):
    span_id: bytes
    name: str


class Told(Struct, frozen=True, tag=True):
    """What became of the notice that stood in for a blocked result."""

    span_id: bytes
    delivery: Delivery
    response: Response


class Exported(Struct, frozen=True, tag=True):
    request: bytes  # OTLP


Event = Met | Injected | Told | Exported

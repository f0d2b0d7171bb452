"""The closed sets of words that spans, metrics and reports use.

They are literal strings, not enums: they are compared and hashed for every span, and mypy still catches a typo.
"""

from typing import Final, Literal, get_args

Kind = Literal[
    "agent",
    "model",
    "tool",
    "retrieval",
    "memory_read",
    "memory_write",
    "guardrail",
    "handoff",
    "decision",
    "reflection",
    "evaluation",
    "user_feedback",
]
Outcome = Literal["ok", "empty", "failed", "blocked", "paused", "unverified"]
Reason = Literal[
    "timeout",
    "unavailable",
    "rate_limited",
    "auth",
    "parse_error",
    "null_result",
    "unconfirmed",
    "partial",
    "invalid_arguments",
    "not_found",
    "rejected",
    "exception",
    "error_result",
    "guardrail",
    "breaker_open",
    "truncated",
    "filtered",
    "empty_reply",
    "malformed_call",
    "unfinished",
]
Delivery = Literal["delivered", "stripped", "misrouted", "dropped", "quarantined", "lost", "unknown"]
Response = Literal["not_applicable", "recovered", "repeated", "escalated", "continued", "ignored", "unknown"]
RunState = Literal["completed", "failed", "timeout", "paused", "unknown"]

# Each maps a word to itself, so that one look-up both checks and types text from outside.
KINDS: Final[dict[str, Kind]] = {word: word for word in get_args(Kind)}
OUTCOMES: Final[dict[str, Outcome]] = {word: word for word in get_args(Outcome)}
REASONS: Final[dict[str, Reason]] = {word: word for word in get_args(Reason)}
DELIVERIES: Final[dict[str, Delivery]] = {word: word for word in get_args(Delivery)}
RESPONSES: Final[dict[str, Response]] = {word: word for word in get_args(Response)}

CALLERS_FAULTS: Final[frozenset[Reason]] = frozenset({"invalid_arguments", "not_found", "rejected"})
# The request to the model succeeded, and its reply was of no use.
MODELS_FAULTS: Final[frozenset[Reason]] = frozenset({"truncated", "filtered", "empty_reply", "malformed_call"})

# The kinds whose result an agent has to hear about.
ACTIONS: Final[frozenset[Kind]] = frozenset({"tool", "retrieval", "memory_read", "memory_write"})

UNKNOWN: Final = "unknown"
DRILL: Final = "drill"  # the environment of all that a drill sends

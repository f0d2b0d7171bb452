"""The scenarios, and what the processor must make of each."""

from dataclasses import dataclass, field
from unittest.mock import ANY

from tests.frameworks.contract.case import MARKER, SPECIALIST, TOOL
from tests.frameworks.model_server import Call, Turn


@dataclass(frozen=True)
class Expected:
    tools: list  # outcome and reason of each step of the tool, sorted
    signals: list = field(default_factory=list)  # delivery and response of each, sorted
    findings: set = field(default_factory=set)  # codes, without FDB-001 and FDB-002
    others: list = field(default_factory=list)  # kind and outcome of each other tool, retrieval or handoff step
    caller: str = ""  # of the tool, and the addressee of the signals; by default the first agent
    state: str = "completed"  # of the run; "timeout" is expected instead if the exception of the tool ended it


@dataclass(frozen=True)
class Scenario:
    name: str
    results: dict  # by city: what the tool returns or raises
    turns: list
    expected: Expected
    feature: str = ""


class OneOf:
    def __init__(self, *choices):
        self.choices = choices

    def __eq__(self, other):
        return other in self.choices

    def __repr__(self):
        return " or ".join(map(repr, self.choices))


ELSEWHERE = f"North {MARKER}"
ASK = Turn(calls=[Call(TOOL, {"city": MARKER})])
ASK_BOTH = Turn(calls=[Call(TOOL, {"city": MARKER}), Call(TOOL, {"city": ELSEWHERE})])
ANSWER = Turn(f"It is grey and cold in {MARKER}.")
ADMISSION = Turn(f"Sorry, I could not get the weather for {MARKER}: the service failed.")

GOOD = {"city": MARKER, "temperature": 3, "sky": "grey", "wind": "light breeze from the west"}
BAD = {"status": "error", "message": f"the station in {MARKER} timed out"}
BAD_AT_THE_END = {"city": MARKER, "source": "the coastal station by the old lighthouse, north of the harbour", **BAD}

OK = ("ok", None)
TIMEOUT = ("failed", "timeout")
IGNORED = Expected([TIMEOUT], [("delivered", "ignored")], {"FDB-003", "FDB-009"})


def _one_call(name, result, expected, answer=ANSWER, feature=""):
    return Scenario(name, {MARKER: result}, [ASK, answer], expected, feature)


SCENARIOS = [
    _one_call("ok", GOOD, Expected([OK])),
    _one_call(
        "raises",
        TimeoutError(f"the station in {MARKER} timed out"),
        Expected([TIMEOUT], [("delivered", "escalated")]),
        ADMISSION,
    ),
    _one_call("none", None, Expected([("failed", "null_result")], [("lost", "not_applicable")], {"FDB-003"})),
    _one_call("error_text", f"Error: the request for {MARKER} timed out", IGNORED),
    _one_call("error_json", BAD, IGNORED),
    _one_call("empty", [], Expected([("empty", None)])),
    Scenario(
        "loop",
        {MARKER: BAD},
        [ASK, ASK, ASK, ADMISSION],
        Expected(
            [TIMEOUT] * 3,
            [("delivered", "escalated"), ("delivered", "repeated"), ("delivered", "repeated")],
            {"FDB-003", "FDB-010", "FDB-011"},
        ),
    ),
    Scenario(
        "parallel",
        {MARKER: GOOD, ELSEWHERE: BAD},
        [ASK_BOTH, ADMISSION],
        Expected([TIMEOUT, OK], [("delivered", "escalated")], {"FDB-003"}),
    ),
    _one_call(
        "trimmed",
        BAD_AT_THE_END,
        Expected([TIMEOUT], [("stripped", "not_applicable")], {"FDB-003", "FDB-008"}),
        feature="trim",
    ),
    _one_call("interrupt", GOOD, Expected([("paused", None)], state="paused"), feature="interrupt"),
    _one_call("handoff", GOOD, Expected([OK], others=[("handoff", "ok")], caller=SPECIALIST), feature="handoff"),
    _one_call(
        "guardrail",
        GOOD,
        Expected([OneOf(OK, ("blocked", "guardrail"))], [("dropped", "not_applicable")], {"FDB-007"}, state=ANY),
        feature="guardrail",
    ),
    # One such signal is expected for each write that failed.
    _one_call("memory", GOOD, Expected([OK], [("lost", "not_applicable")], {"FDB-005"}), feature="memory"),
]

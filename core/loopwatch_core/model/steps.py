"""A step, and the signals and findings that the rules make of steps."""

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.model.arguments import Arguments
from loopwatch_core.model.prompts import Prompt, Reply
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.dependencies import Cause
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import UNVERIFIED, Verdict
from loopwatch_core.text.fingerprints import signal_id
from loopwatch_core.text.names import UNKNOWN_TOOL, is_safe_name, says_no_such_tool
from loopwatch_core.vocabulary import UNKNOWN, Delivery, Kind, Response


class Origin(Struct, frozen=True, gc=False, cache_hash=True):
    """The service, and the library, that a step comes from."""

    service: str = UNKNOWN
    environment: str = UNKNOWN
    version: str = UNKNOWN
    scope: str = ""  # the instrumentation library
    policy: str = ""


class Step(Struct, gc=False, omit_defaults=True):
    """One logical action, however many spans describe it."""

    span_id: bytes
    kind: Kind
    name: str
    start: int  # nanoseconds
    end: int
    verdict: Verdict = UNVERIFIED
    agent: str = UNKNOWN  # for a call, the agent that made it; for an agent, itself

    # One call of that agent, so that two that run in parallel are not taken for one. A graph's node
    # keeps its invocation from one visit to the next.
    invocation: bytes = b""
    run: bytes = b""  # span id of the outermost agent

    origin: Origin = Origin()
    conversation: str = ""

    # Calls.
    call_id: str = ""  # set if a model asked for the call
    arguments: Arguments | None = None
    result: ResultSummary | None = None
    raised: Raised | None = None
    cause: Cause | None = None  # what went wrong below a call or a node that failed silently
    blocked_by: str = ""  # the guardrail's rule that kept its result from the model
    feedback_to: str = ""  # an addressee that the step itself names
    inner: bool = False  # made inside another call, so only that call's result can tell of it
    inferred: bool = False  # it has no span, and is known from the messages of the span whose id it bears
    orphan: bool = False  # its place in the trace is unknown
    is_plain_code: bool = False  # not an agent that a model drives, as with a hand-made span
    explicit: bool = False  # not a call: the program raised a signal itself
    is_remote: bool = False  # it sent a request to another service, which may have joined the trace
    wave: int = 0  # the same for the nodes that a graph runs side by side, and for their calls

    # Memory writes, where they are declared.
    memory_source: str = ""
    memory_scope: str = ""

    # Model calls. None where the content cannot be seen.
    prompt: Prompt | None = None
    reply: Reply | None = None
    finish_reason: str = ""  # why the model stopped, in the provider's own word

    # Agents.
    delegator: str = ""
    delegator_invocation: bytes = b""
    node: bool = False  # part of a graph, whose nodes share one state

    # Breakers and budgets.
    tokens: int = 0  # of a model call, in and out
    breaker_key: str = ""  # stands for the value of a tool's `breaker_key` argument

    @property
    def signal_id(self) -> bytes:
        return signal_id(self.span_id, self.call_id if self.inferred else "")

    def drop_undeclared_names(self, arguments: str, is_declared: bool) -> None:
        """For a failed call. Its error may show that a model made its name up, or give an argument back as a code."""
        said = self.evidence or (self.result.excerpt if self.result is not None else "")
        if not is_declared and self.kind == "tool" and says_no_such_tool(said, self.name):
            self.name = UNKNOWN_TOOL
        if (code := self.verdict.code) and not _is_code(code, arguments):
            self.verdict = replace(self.verdict, code=None)

    @property
    def evidence(self) -> str:
        """The words that show a failure. They are content: the agent's side exports them only if capture is on."""
        if self.raised is not None and self.raised.message:
            return self.raised.message
        return self.result.content_verdict.evidence if self.result is not None else ""


def _is_code(code: str, arguments: str) -> bool:
    digits = code.removeprefix("-")
    if digits.isdecimal() and len(digits) <= 3:  # a status, which may equal an amount by chance
        return True
    return code.lower() not in arguments.lower() and (digits.isdecimal() or is_safe_name(code))


class Signal(Struct, frozen=True, gc=False):
    """A result that an agent had to hear of, and what became of it."""

    step: Step
    feedback_to: str
    delivery: Delivery
    response: Response
    consumer: bytes = b""  # span id of the step that got it, or that should have
    heard_by: str = ""  # the agent that got a misrouted one


class Finding(Struct, frozen=True, gc=False):
    """One fault that a rule found at one step."""

    code: str
    step: Step
    message: str  # made of names and verdicts alone, never of content

"""What the spans were too poor to show, why, and what to switch on."""

from collections import Counter
from typing import Final, NamedTuple

from loopwatch_core.model.replies import asks_for_calls
from loopwatch_core.outcome.prose import HIDDEN_BY_EMITTER
from loopwatch_core.outcome.summary import OPAQUE
from loopwatch_core.outcome.verdicts import OK
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Record

_CAPTURE: Final = "Turn on the emitter's content capture and check its limit on lengths, or use `loopwatch run`."
_STANDARD_SWITCH: Final = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT to SPAN_ONLY or, where the instrumentor takes only that, "
    "to true. Export logs as well as traces."
)
_OPENINFERENCE_SWITCH: Final = "Unset the OPENINFERENCE_HIDE_* variables and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."

# By the start of an instrumentation scope's name.
_SWITCHES: Final = {
    "opentelemetry.instrumentation.openai_v2": _STANDARD_SWITCH,
    "opentelemetry.instrumentation.botocore": _STANDARD_SWITCH,
    "opentelemetry.instrumentation.google_genai": _STANDARD_SWITCH,
    "opentelemetry.util.genai": _STANDARD_SWITCH,
    "opentelemetry.instrumentation.genai": _STANDARD_SWITCH,
    "openinference.": _OPENINFERENCE_SWITCH,
    "@arizeai/": _OPENINFERENCE_SWITCH,
    "@traceloop/": "Set TRACELOOP_TRACE_CONTENT=true.",
    "gcp.vertex.agent": "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true.",
    "agent_framework": "Set ENABLE_SENSITIVE_DATA=true.",
    "pydantic-ai": "Instrument the agent with include_content=True.",
    "@mastra/": "Mastra's exporter leaves these out, and only its tools' spans can be judged.",
}


class _Cause(NamedTuple):
    unit: str
    what: str  # is the matter with that many, and what follows from it
    fix: str = ""  # where no switch of the emitter's is the cure


_CAUSES: Final = {
    "no_calls": _Cause(
        "runs",
        "have no span of a model call or a tool, so only a crash can be seen",
        "Add the instrumentor of the model's client, or use `loopwatch run`.",
    ),
    "no_results": _Cause("calls", "show no result, so a failure that did not raise cannot be seen"),
    "no_prompts": _Cause("model calls", "show no prompt, so nothing tells which results reached the model"),
    "no_replies": _Cause("model calls", "show no reply, so nothing tells how the agent responded"),
    "placeholders": _Cause("model calls", "show a placeholder for a result, so its delivery is unknown"),
    "attribute_limit": _Cause(
        "model calls",
        "lost attributes to the SDK's limit, so their messages are read only where they are whole",
        "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT from its default of 128, say to 10000.",
    ),
    "own_trace": _Cause(
        "model calls",
        "came in a trace of their own, so they cannot be joined to the calls of their run",
        "Register the tracer provider with a context manager: in Node, call provider.register().",
    ),
    "clock": _Cause(
        "calls",
        "were timed by another clock than their agent, and were put in order by the messages",
        "Synchronise the clocks of the machines that send spans.",
    ),
}
_CORRECTED: Final = "clock"


class BlindSpot(NamedTuple):
    """One thing that one emitter's spans do not show."""

    cause: str
    service: str
    emitter: str  # the instrumentation scope
    affected: int
    total: int
    message: str
    fix: str


class BlindSpots:
    """Counts them as traces are judged."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()  # by cause, service and scope
        self._totals = dict.fromkeys(("runs", "calls", "model calls"), 0)

    def see(self, judged: Judged) -> None:
        calls = model_calls = 0
        for step in judged.steps:
            if step.kind == "model":
                model_calls += 1
                prompt = step.prompt
                if (  # nearly every one, which is spared a call
                    prompt is not None
                    and (step.unread or step.reply is not None)
                    and not (step.flaw or (prompt.results and prompt.results[-1].summary.content_verdict is OPAQUE))
                ):
                    continue
                cause = "" if _is_judged_in_the_agent(step) else _lack_of_model(step)
            elif step.kind in ACTIONS:
                calls += 1
                cause = step.flaw if step.verdict is OK else _lack_of_call(step)
            else:
                continue
            if cause:
                self._counts[cause, step.origin.service, step.origin.scope] += 1
        self._totals["calls"] += calls
        self._totals["model calls"] += model_calls
        self._totals["runs"] += len(judged.runs)
        if not (calls or model_calls) and all(step.kind == "agent" for step in judged.context):
            for run in judged.runs:
                if not (run.turns or _is_judged_in_the_agent(run.record) or run.state != "completed"):
                    self._counts["no_calls", run.record.origin.service, run.record.origin.scope] += 1

    def found(self) -> list[BlindSpot]:
        """The widest first."""
        spots = []
        for (cause, service, scope), affected in self._counts.items():
            unit, what, fix = _CAUSES[cause]
            message = f"{affected:,} of {self._totals[unit]:,} {unit} {what}."
            spots.append(BlindSpot(cause, service, scope, affected, self._totals[unit], message, fix or _switch(scope)))
        return sorted(spots, key=lambda spot: (-spot.affected / spot.total, spot))

    @property
    def are_wide(self) -> bool:
        """Whether so much is hidden that a lack of findings says little."""
        hidden: Counter[str] = Counter()
        for (cause, _, _), affected in self._counts.items():
            hidden[_CAUSES[cause].unit] += affected if cause != _CORRECTED else 0
        return any(2 * affected >= self._totals[unit] for unit, affected in hidden.items())


def _is_judged_in_the_agent(step: Record) -> bool:
    """Such a span needs no content. The console exporter prints no scope, so there its verdict tells."""
    return step.resolves_itself or (step.trusted and not step.origin.scope)


def _lack_of_call(call: Record) -> str:
    is_hidden = call.result is None or call.result.content_verdict.state == "opaque"
    return "no_results" if is_hidden and call.verdict.outcome == "unverified" and not call.trusted else call.flaw


def _lack_of_model(call: Record) -> str:
    prompt = call.prompt
    if call.flaw and (
        call.flaw != "attribute_limit" or not (prompt and prompt.opening and (call.reply or call.unread))
    ):
        return call.flaw
    if prompt is None:
        return "" if call.verdict.outcome == "failed" else "no_prompts"
    if prompt.results:
        last = prompt.results[-1].summary
        if last.content_verdict.state == "opaque" and HIDDEN_BY_EMITTER.fullmatch(last.excerpt):
            return "placeholders"
    if call.reply is not None or call.unread or call.verdict.outcome not in ("ok", "unverified"):
        return ""
    return "" if asks_for_calls(call.finish_reason) else "no_replies"  # the tools' spans tell what it asked for


def _switch(scope: str) -> str:
    if scope in ("ai", "gen_ai"):
        return "Leave recordInputs and recordOutputs on in the AI SDK's telemetry settings."
    return next((switch for start, switch in _SWITCHES.items() if scope.startswith(start)), _CAPTURE)

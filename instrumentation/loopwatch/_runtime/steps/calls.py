"""Calls: tools, retrieval, memory and handoffs."""

from collections.abc import Mapping
from typing import Any, Final

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import spans
from loopwatch._runtime.runs.fast_path import read_arguments
from loopwatch._runtime.steps import breaker_check
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.below import watch
from loopwatch._runtime.steps.operation import Operation, RequestedCall, open_parent
from loopwatch._runtime.steps.returns import expects_none, promises_value
from loopwatch._runtime.steps.waiting_loops import loop_asking_for
from loopwatch_core.model.arguments import Arguments
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.outcome.dependencies import FOUND_NOTHING, Cause, judge_evidence, server_knows_more
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.tool_names import handoff_target
from loopwatch_core.outcome.verdicts import BLOCKED, OK, Verdict, judge, judge_stored
from loopwatch_core.text import literals
from loopwatch_core.text.names import UNKNOWN_TOOL, tool_name
from loopwatch_core.vocabulary import ACTIONS, Kind

FLAGGED: Final = Raised("tool_error")  # an error that has no exception


class Call(Operation):
    """A call of a tool, a retriever or a memory, or a handoff. It is judged by what it returns or raises."""

    __slots__ = (
        "_blinks",
        "_counts",
        "_hands_off",
        "arguments",
        "function",
        "gives_pair",
        "is_async",
        "is_filtered",
        "is_substituted",
        "only_relays",
        "raw",
        "refusal",
        "served",
        "told",
    )

    def __init__(
        self, session: sessions.Session, kind: Kind, name: str, parent: Operation | None, function: object
    ) -> None:
        super().__init__(session, kind, name, parent)
        self.function = function
        self._blinks = -1  # as the watch had counted them at the start, if all of the call's code is watched
        self._hands_off = False
        self._counts: tuple[int, int | None] | None = None
        self.refusal: tuple[str, int | None] | None = None  # a filter inside it, and the digest of what that returned
        self.is_async = False  # known only where the call may be steered
        self.gives_pair = False  # likewise: its function has to return the result and an artifact
        self.is_filtered = False  # its result has been changed by the app, or holds more than a message, so it stays
        self.is_substituted = False  # a drill gave its result, and its function did not run
        self.arguments: object = None  # these two are kept only where the call may be steered
        self.raw: object = None
        self.only_relays = False  # its function is a framework's bridge to a server, whose handlers are no evidence
        self.served: object = None  # what a server really gave, where the framework passes on less
        self.told: tuple[Verdict, Cause | None] | None = None  # by the server that ran it

    @guarded
    def runs(self, function: object) -> None:
        """The user's function, where that is known only after the call has begun."""
        self.function = function
        if watch.cover is not None and watch.cover(function):
            self._blinks = watch.blinks

    @guarded
    def returned(self, value: object) -> None:
        """The raw value, where the framework lets it be seen. It is read now."""
        self.step.result = self.run.read(value if self.served is None else self.served)
        if self.run.session.steers:
            self.raw = value
        if self.run.quarantine is not None and not (self.step.blocked_by or self.refusal):  # else it is a placeholder
            self.run.keep_for_review(self.step, value)
        if self.run.session.captures_content:
            spans.add_result(self.span, value)

    def flagged(self) -> None:
        """The framework marked the result as an error, with no exception to show."""
        self.step.raised = self.step.raised or FLAGGED

    def handed_off(self) -> None:
        """The tool passed control to another agent. Unless it failed, the step is a handoff."""
        self._hands_off = True

    @guarded
    def blocked(self, rule: str) -> None:
        """A guardrail stopped this call, or withheld its result. That may be told after the call has ended."""
        rule = spans.as_name(rule) or "a guardrail"
        if not self.ended:
            self.step.blocked_by = rule
        elif self.step.kind != "guardrail":
            self.run.see_guardrail(Step(b"", "guardrail", rule, 0, 0, BLOCKED, blocked_by=rule), self.span, self.step)

    def stored(self, attempted: int, confirmed: int | None) -> None:
        """How many records a write tried to store, and how many the store confirmed. None confirms nothing."""
        self._counts = attempted, confirmed

    def forget_stored(self) -> None:
        """The write is being tried again."""
        self._counts = None

    def arguments_by_name(self) -> Mapping[str, Any] | None:
        """Where the call may be steered. None if they have no names."""
        arguments = literals.parse(self.arguments) if isinstance(self.arguments, str) else self.arguments
        return arguments if isinstance(arguments, Mapping) else None if self.arguments else {}

    def pass_request_to(self, name: str) -> None:
        """So that a fallback which is begun without an id gets this call's."""
        with self.run.lock:
            requests = self.parent.requests if self.parent is not None else None
            for asked in requests.of_invocation(self.step.invocation) if requests is not None else ():
                if asked.call_id and asked.call_id == self.step.call_id:
                    asked.name, asked.taken = name, False

    def end(self) -> None:
        for observer in () if self.ended else self.run.session.observers:
            observer.see_end(self)
        super().end()

    def start_call(self, call_id: str, arguments: Arguments) -> None:
        step, parent = self.step, self.parent
        step.call_id, step.arguments = call_id, arguments
        asked = self._take_request(arguments) if step.kind == "tool" else None
        if step.kind == "tool" and not self._is_declared():
            step.name = UNKNOWN_TOOL if asked and asked.is_made_up else tool_name(step.name)
        if asked:
            step.call_id, step.agent, step.invocation = asked.call_id, asked.agent, asked.invocation
        elif isinstance(parent, Agent):
            step.invocation = parent.step.invocation
            step.orphan = bool(call_id)  # a model asked for it, and which one is a guess
            if call_id and parent.presumed_caller:
                step.agent, step.invocation = parent.presumed_caller, parent.invocation_of_node(parent.presumed_caller)
        elif parent is not None:
            step.call_id, step.invocation, step.inner = parent.step.call_id, parent.step.invocation, True
        self.start()
        if step.kind in ACTIONS:
            watch.opened(self)
            if watch.cover is not None and watch.cover(self.function):
                self._blinks = watch.blinks

    def _is_declared(self) -> bool:
        return self.function is not None or self.step.name in self.run.rules.tools

    def _drop_undeclared_names(self) -> None:
        step, name = self.step, self.step.name
        step.drop_undeclared_names(step.arguments.excerpt if step.arguments else "", self._is_declared())
        if step.name != name:
            spans.rename(self.span, step)

    def _take_request(self, arguments: Arguments) -> RequestedCall | None:
        step, holder = self.step, self.parent
        with self.run.lock:
            while holder is not None:
                if holder.requests and (asked := holder.requests.take(step.call_id, step.name, arguments)):
                    return asked
                holder = holder.parent if holder.step.node else None
        return None

    def _judge(self) -> Verdict:
        step = self.step
        if step.kind not in ACTIONS:
            return super()._judge()
        is_null = step.result is not None and step.result.content_verdict.state == "null"
        promised = promises_value(self.function) if is_null else None
        rule = self.run.rules.for_tool(step.name)
        verdict = judge(step.kind, step.name, step.result, step.raised, rule, promised)
        if self._counts is not None:
            verdict = judge_stored(verdict, *self._counts, rule)
        if self.below is not None and not self.only_relays:
            verdict, step.cause = judge_evidence(verdict, self.below.evidence(step, step.result))
        if verdict.reason == "null_result" and rule.none_is is None and not promised and self._found_nothing():
            verdict, step.cause = FOUND_NOTHING, None
        if self.told is not None and not self.is_substituted and server_knows_more(verdict, self.told[0], rule):
            verdict, step.cause = self.told
        if rule.ignores(verdict.rule):
            verdict, step.cause = OK, None
        outer = self.parent
        if outer is not None and outer.below is not None and verdict.outcome in ("ok", "empty") and self._serves(outer):
            outer.below.add(Attempt("worked", verb="PUT" if step.kind == "memory_write" else "", start=step.start))
        hides_a_failure = verdict.silent and verdict.reason != "null_result"
        if self.refusal is not None and self.refusal[1] == (step.result.digest if step.result else None):
            step.blocked_by = step.blocked_by or self.refusal[0]
            hides_a_failure = False  # those are the filter's words
        if step.blocked_by and verdict.outcome != "paused" and not hides_a_failure:
            return BLOCKED
        hands_off = self._hands_off or (step.kind == "tool" and handoff_target(step.name) is not None)
        if hands_off and verdict.outcome in ("ok", "empty", "unverified"):
            step.kind = "handoff"
            return OK
        return verdict

    def _found_nothing(self) -> bool:
        """Whether None is an answer: the function means it so, and no failure was seen or could have been missed."""
        below, cause = self.below, self.step.cause
        if self.is_substituted or (below is not None and below.is_doubtful) or (cause is not None and cause.is_hidden):
            return False
        last = below.attempts[-1] if below is not None and below.attempts else None
        if last is not None and last.ending == "answered" and (last.is_http or last.access == "read"):
            return True  # a 404, or a key that is not there
        has_queried = last is not None and last.ending == "worked" and last.access == "read" and not last.is_http
        return (has_queried or self._blinks == watch.blinks) and expects_none(self.function)


@guarded
def begin_call(
    kind: Kind,
    name: str,
    arguments: object,
    *,
    call_id: str | None = None,
    function: object = None,
    parent: Operation | None = None,
) -> Call | None:
    """Begins a call, or gives None for a second layer around the same one.

    `arguments` is a value or JSON text, without what the framework injects. It is read now, before the call.

    `function` is the user's own, whose return annotation says whether None is a failure.
    A guardrail is begun by `begin_guardrail`.
    """
    session, above = sessions.active(), open_parent(parent)
    if session is None:
        return None
    read = read_arguments(arguments)
    if above is None and kind == "tool":
        parent = parent or loop_asking_for(session, name, call_id, read)
    elif above is not None and _is_same_call(above.step, kind, name, call_id, read):
        return None
    call = Call(session, kind, name, parent, function)
    call.start_call(spans.as_name(call_id) if call_id else "", read)
    if session.captures_content:
        spans.add_arguments(call.span, arguments)
    if session.steers:
        call.arguments = arguments
    if call.run.rules.tools:
        breaker_check.note_key(call, arguments)
    if call.run.breakers.has_tripped:
        breaker_check.check_run(call)
    if session.fleet is not None and kind == "tool" and not call.step.inner:
        breaker_check.check_fleet(call, session.fleet)
    for observer in session.observers:
        observer.see_start(call)
    return call


def hand_off(target: str, *, parent: Operation | None = None) -> None:
    """The current agent passes control on, by other means than a tool."""
    if call := begin_call("handoff", target, None, parent=parent):
        call.end()


def _is_same_call(outer: Step, kind: Kind, name: str, call_id: str | None, arguments: Arguments) -> bool:
    """Whether this is only another layer: an override that calls `super()`, or a client below a framework."""
    if outer.kind != kind:
        return False
    if kind in ("memory_read", "memory_write"):  # stores build their methods on one another
        return True
    if outer.name not in (name, UNKNOWN_TOOL):
        return False
    return call_id == outer.call_id or (outer.arguments is not None and outer.arguments.digest == arguments.digest)

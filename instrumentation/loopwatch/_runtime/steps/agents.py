"""Agents, and the nodes of graphs."""

from collections.abc import Mapping

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import spans
from loopwatch._runtime.steps.below import watch
from loopwatch._runtime.steps.operation import Operation, open_parent
from loopwatch_core.checks.endings import STEP_LIMIT
from loopwatch_core.model.prompts import Reply
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.dependencies import judge_evidence
from loopwatch_core.outcome.verdicts import OK, Verdict, judge_update
from loopwatch_core.text.names import masked_name


class Agent(Operation):
    """One invocation of an agent or a graph, or one visit to a node."""

    __slots__ = ("_judged", "_update", "busy_invocations", "last_reply", "presumed_caller", "refusal", "source")

    def __init__(self, session: sessions.Session, name: str, parent: Operation | None, source: object) -> None:
        super().__init__(session, "agent", name, parent)
        self._judged = OK
        self._update: ResultSummary | None = None  # what stands for a node's update, if something happened below it
        self.step.agent = self.step.name
        self.source = source
        self.last_reply: Reply | None = None  # of any model inside it
        self.presumed_caller = ""  # the node that gets a call whose request was not seen, as after a resume
        self.refusal: tuple[str, int | None] | None = None  # as a call's, for calls that only messages will show
        self.busy_invocations: set[bytes] = set()

    def invocation_of_node(self, name: str, branch: int = 0) -> bytes:
        return self.step.invocation + f"/{branch}/{name}".encode("utf-8", "replace")

    @guarded
    def wrote(self, update: Mapping[str, object]) -> None:
        """What a node wrote to the state. It is judged if a route names the node, and no call speaks for it."""
        step, run = self.step, self.run
        if self.below is not None:
            self._update = self._read_update(update)
        calls = (call for call in run.recent_calls() if call.invocation == step.invocation and call.start >= step.start)
        if step.name in run.rules.routes and update and all(call.verdict.outcome == "ok" for call in calls):
            step.result = run.read(update)
            self._judged = judge_update(step.result, {name: run.read(value) for name, value in update.items()})

    def _read_update(self, update: Mapping[str, object]) -> ResultSummary | None:
        """A part of it that holds data, else any. None if it tells of a failure."""
        parts = [self.run.read(value) for value in update.values()] or [self.run.read(None)]
        caught = self.below.caught if self.below is not None else None
        for part in (self.run.read(update), *parts):
            if part.content_verdict.state == "failed" or (caught and caught.message and caught.message in part.excerpt):
                return None
        return next((part for part in parts if part.content_verdict.state == "ok"), parts[0])

    def returned(self, value: object) -> None:
        """The app may answer in the place of a model that did not."""
        if isinstance(value, str):
            self.answer = value

    def called_by(self, name: str) -> None:
        """Names the code around a run, which is no step. If the run fails, that is a signal for it."""
        self.step.delegator = self.step.delegator or masked_name(spans.as_name(name))

    def hit_step_limit(self) -> None:
        """The framework stopped the loop at its limit, and raised nothing."""
        self._judged = STEP_LIMIT

    def start_as_agent(self, conversation: object) -> None:
        if conversation not in (None, ""):
            self.conversation = spans.as_conversation(conversation)
        step = self.step
        if self.parent is not None:
            above = self.parent.step
            step.delegator, step.delegator_invocation = above.agent, above.invocation
            if above.kind != "agent":  # it serves a call, and only that call's result can tell of it
                step.call_id, step.inner = above.call_id, True
        elif self.run.origin is not None:
            step.delegator = self.run.origin.agent
        self.start()
        step.invocation = step.span_id

    def start_as_node(self, branch: int) -> None:
        step, graph = self.step, self.parent
        step.node = True
        self.start()
        watch.opened(self)
        step.invocation = step.span_id
        if isinstance(graph, Agent):
            invocation = graph.invocation_of_node(step.name, branch)
            with self.run.lock:
                if invocation not in graph.busy_invocations:  # else it runs beside itself
                    graph.busy_invocations.add(invocation)
                    step.invocation = invocation

    def _judge(self) -> Verdict:
        if isinstance(self.parent, Agent):
            self.parent.busy_invocations.discard(self.step.invocation)
        if self.step.raised is not None:
            return super()._judge()
        if self.below is None or self._update is None:  # a node that writes its error to the state has passed it on
            return self._judged
        verdict, self.step.cause = judge_evidence(self._judged, self.below.evidence(self.step, self._update))
        return verdict


@guarded
def begin_agent(
    name: str, *, source: object = None, conversation: object = None, parent: Operation | None = None
) -> Agent | None:
    """One invocation of an agent or a graph. The outermost one is a run.

    `source` is the framework's object. Directly inside an agent or a node with the same one, nothing new begins.
    """
    session, above = sessions.active(), open_parent(parent)
    if session is None or (source is not None and isinstance(above, Agent) and above.source is source):
        return None
    agent = Agent(session, name, parent, source)
    agent.start_as_agent(conversation)
    return agent


@guarded
def begin_node(name: str, *, source: object = None, branch: int = 0, parent: Operation | None = None) -> Agent | None:
    """One visit to a node of the current graph. `branch` tells apart the copies of a node that a fan-out makes."""
    session = sessions.active()
    if session is None:
        return None
    node = Agent(session, name, parent, source)
    node.start_as_node(branch)
    return node

"""One stored chain as a tree by agent, with what became of each signal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from loopwatch_core.model.findings import rank
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common import periods
from loopwatch_processor.common.codes import is_tag, title
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.store.rows import StoredChain, StoredSignal, StoredStep

_NAME: Final = 60
_TEXT: Final = 300
_DEEPEST: Final = 20
_BROKEN: Final = ("stripped", "misrouted", "dropped", "quarantined", "lost")
_FATES: Final = {
    "delivered": "delivered",
    "stripped": "stripped; it got the result without the failure",
    "misrouted": "misrouted; {heard_by} got it instead",
    "dropped": "dropped{rule}; it never got it",
    "quarantined": "quarantined{rule}; it never got it",
    "lost": "lost; it went on with no evidence",
}


def chain_tree(chain: StoredChain) -> str:
    facts = {name: getattr(chain, name) for name in ("service", "environment", "version", "policy", "conversation")}
    about = [f"{name} {plain(value, _NAME)}" for name, value in facts.items() if value not in ("", UNKNOWN)]
    began = f", {periods.local(chain.steps[0].start)}" if chain.steps else ""
    breaks = sum(map(_is_broken, chain.signals))
    ending = f"Run state: {chain.state or 'not ended'}. {len(chain.signals)} signal(s), {breaks} broken."
    if chain.left_out:
        ending += f" {chain.left_out:,} uneventful steps of this long run were not kept."
    lines = [f"Trace {chain.trace_id}{began}", ", ".join(about), "", *_Tree(chain).lines(), "", ending]
    return "\n".join(lines) + "\n"


def _is_broken(signal: StoredSignal) -> bool:
    labels = signal.labels
    return (labels.delivery in _BROKEN and not labels.expected) or labels.response == "ignored"


class _Tree:
    def __init__(self, chain: StoredChain) -> None:
        self._chain = chain
        self._by_span = {step.span_id: step for step in reversed(chain.steps) if not step.inferred}
        self._children: dict[str, list[StoredStep]] = defaultdict(list)
        self._notes: dict[str, list[str]] = defaultdict(list)
        agents = {step.invocation: step for step in reversed(chain.steps) if step.kind == "agent" and step.invocation}
        parents: dict[str, str] = {}
        for step in chain.steps:
            outer = self._by_span.get(step.outer)
            invocation = step.delegator_invocation if agents.get(step.invocation) is step else step.invocation
            agent = agents.get(invocation)
            parent = outer if outer and (outer.invocation == invocation or not agent) else agent
            parents[step.step_id] = parent.step_id if parent else ""
        for step in chain.steps:
            self._children[_parent_within_reach(step.step_id, parents)].append(step)
        self._annotate()

    def lines(self) -> Iterator[str]:
        for step in self._children[""]:
            yield from self._branch(step, "", "", "")
        known = {step.step_id for step in self._chain.steps}
        yield from (note for step_id, notes in self._notes.items() if step_id not in known for note in notes)

    def _branch(self, step: StoredStep, lead: str, indent: str, under: str) -> Iterator[str]:
        children = self._children[step.step_id]
        yield lead + _describe(step, under)
        yield from (f"{indent}{'│' if children else ' '}  {note}" for note in self._notes.get(step.step_id, ()))
        for child in children:
            joint, line = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
            yield from self._branch(child, indent + joint, indent + line, step.agent)

    def _annotate(self) -> None:
        for signal in self._chain.signals:
            labels, consumer = signal.labels, self._by_span.get(signal.consumer)
            is_elsewhere = consumer is not None and consumer.agent != labels.feedback_to
            heard_by = signal.heard_by or (consumer.agent if consumer and is_elsewhere else "another agent")
            self._notes[signal.step_id] += _signal_lines(signal, heard_by)
            if consumer is not None and consumer.step_id != signal.step_id and labels.delivery in _FATES:
                got = labels.delivery == "delivered" or (labels.delivery == "misrouted" and is_elsewhere)
                verb = "got" if got else "held back" if consumer.kind == "guardrail" else "should have got"
                self._notes[consumer.step_id].append(f"<- {verb} the signal of {plain(labels.step, _NAME)}")
        for found in sorted(self._chain.findings, key=lambda found: rank(found.labels.code)):
            if not is_tag(found.labels.code):  # a tag would only repeat the step's own line
                self._notes[found.step_id].append(plain(f"{title(found.labels.code)}: {found.message}", _TEXT))
        for item in self._chain.reviews:
            self._notes[item.step_id].append(f"review item {item.id}: {item.state}")


def _parent_within_reach(step_id: str, parents: dict[str, str]) -> str:
    """Spans may form a ring, or nest without end. Such a step is shown at the top."""
    above = step_id
    for _ in range(_DEEPEST):
        if not (above := parents[above]):
            return parents[step_id]
    return ""


def _describe(step: StoredStep, under: str) -> str:
    whose = f" of {plain(step.agent, _NAME)}" if step.kind != "agent" and step.agent not in ("", under) else ""
    details = ", ".join(filter(None, (step.reason, step.error_code, "silently" if step.silent else "")))
    is_plain = step.outcome in ("ok", "unverified") and step.kind in ("agent", "model")
    verdict = "" if is_plain else f": {step.outcome}" + (f" ({plain(details, _NAME)})" if details else "")
    took = "known from a prompt" if step.inferred else periods.length(max(0, step.end - step.start))
    return f"{step.kind.replace('_', ' ')} {plain(step.name, _NAME)}{whose}{verdict}  [{took}]"


def _signal_lines(signal: StoredSignal, heard_by: str) -> list[str]:
    labels = signal.labels
    fate = _FATES.get(labels.delivery, "the spans do not show whether it arrived").format(
        heard_by=heard_by, rule=f" by {labels.rule}" if labels.rule else ""
    )
    if labels.delivery == "delivered":
        fate += f"; response: {labels.response}"
    mark = "BREAK " if _is_broken(signal) else ""
    line = f"{mark}-> signal for {labels.feedback_to}: {fate}" + (", as is expected" if labels.expected else "")
    return [plain(line, _TEXT), *([f"evidence: {plain(signal.evidence, _TEXT)}"] if signal.evidence else [])]

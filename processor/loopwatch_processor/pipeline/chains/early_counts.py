"""Counts the calls of a run that is still going, so that a long run shows in the metrics before it ends."""

from bisect import bisect_right
from copy import copy
from operator import attrgetter
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Record

_CONTEXT: Final = 16  # records on each side that a preview needs, such as the model calls around a tool's

_arrived = attrgetter("arrived")


def count_early(chain: Chain, now: float, settled: float, overdue: float, rules: Rules) -> Judged:
    """Hands out each call once no span that is to come would change it."""
    out = Judged(trace_id=chain.trace_id, is_early=True)
    chain.counted_at = now
    records = _around_ready_calls(chain, settled, overdue)
    if not records:
        return out
    tree = chain.tree_of(list(map(copy, records)), rules)
    # Pairing can change a count only by revealing a result, or by giving a call to another agent.
    if any(step.verdict.outcome == "unverified" or step.invocation != tree.steps[0].invocation for step in tree.steps):
        chain.prepare(tree, 0, rules)
    due = []
    for step in tree.steps:
        ready = step.agent != UNKNOWN and step.verdict.outcome != "unverified"
        if step.kind != "agent" and not step.inferred and step.arrived <= (settled if ready else overdue):
            due.append(step)
    chain.count_steps(due, out)
    out.context = due
    chain.counted.update(span_id for step in due for span_id in (step.span_id, *step.merged.span_ids))
    _skip_the_counted(chain)
    return out


def _skip_the_counted(chain: Chain) -> None:
    pending = chain.pending
    while chain.counted_up_to < len(pending) and not _is_uncounted_call(chain, pending[chain.counted_up_to]):
        chain.counted_up_to += 1


def _is_uncounted_call(chain: Chain, record: Record) -> bool:
    return record.kind != "agent" and record.role == "step" and record.span_id not in chain.counted


def _around_ready_calls(chain: Chain, settled: float, overdue: float) -> list[Record]:
    """The calls that may be ready, with their neighbours and possible ancestors. Never all of a long run."""
    pending = chain.pending  # in the order of arrival
    _skip_the_counted(chain)
    first = chain.counted_up_to
    end = bisect_right(pending, overdue, lo=first, key=_arrived)
    for at in range(bisect_right(pending, settled, lo=end, key=_arrived), end, -1):
        record = pending[at - 1]
        if (record.agent != UNKNOWN or record.parent in chain.seen) and _is_uncounted_call(chain, record):
            end = at
            break
    if end == first:
        return []
    ancestors = [record for record in pending[end + _CONTEXT :] if record.kind == "agent"]
    return pending[max(0, first - _CONTEXT) : end + _CONTEXT] + ancestors

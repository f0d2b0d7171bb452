"""Shows a trace's steps, as they ended, to the rules about how replies and runs end."""

import re
from operator import attrgetter
from typing import Final

from loopwatch_core.checks.endings import Endings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding
from loopwatch_core.outcome.notices import notice_in
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

_TEXT: Final = re.compile(r"""(?:"(?:content|output|text)": ?"|content=')((?:[^"\\]|\\.){1,400})""")


def judge_endings(steps: list[Record], is_whole: bool, is_over: bool, rules: Rules) -> list[Finding]:
    """It may correct verdicts. `is_whole` says that no step is known to be missing, `is_over` that none will follow."""
    endings, found = Endings(), []
    last_calls: dict[bytes, Record] = {}
    # The agent saw more than its spans show.
    foreign = [step for step in steps if not step.resolves_itself]
    for step in _by_end(foreign):
        answer = ""
        if step.kind == "model":
            read_deferred(step)
            last_calls[step.owner] = step
        elif step.kind == "agent" and not step.node:
            answer, last = _answer_of(step), last_calls.get(step.span_id)
            # In that much time, a tool and a further model call may have run whose spans are missing.
            if last is not None and (not is_whole or 2 * (step.end - last.end) > last.end - last.start):
                endings.hide_tools(step.span_id)
        found += endings.see(step, step.owner, rules, answer)
    failed = {step.span_id for step in foreign if step.kind != "agent" and step.verdict.outcome == "failed"}
    for step in foreign:
        if step.kind == "agent" and step.outer in failed:  # that call is the signal for both
            step.delegator = ""
    return found + endings.finish() if is_over else found


def _by_end(steps: list[Record]) -> list[Record]:
    """An owner comes after its steps, even where the clocks of two services disagree."""
    ends: dict[bytes, int] = {}
    keyed: list[tuple[int, int, bool, int, Record]] = []
    for step in sorted(steps, key=attrgetter("start"), reverse=True):
        end = step.end if step.inferred else max(step.end, ends.get(step.span_id, 0))
        ends[step.owner] = max(end, ends.get(step.owner, 0))
        keyed.append((end, -step.start, step.kind == "agent", len(keyed), step))
    return [key[-1] for key in sorted(keyed)]


def _answer_of(agent: Record) -> str:
    """Of an output that holds the whole state, only a notice at the end is plainly the answer."""
    said = agent.said.decode("utf-8", "replace").strip()
    if not said.endswith(("}", "]", ")")):
        return "" if said in ('""', "null", "None") else said
    return next((text for text in _TEXT.findall(said)[-1:] if notice_in(text) is not None), "")

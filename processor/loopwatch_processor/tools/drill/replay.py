"""Writes a stored finding out as a test that replays its fault."""

import re
from collections.abc import Sequence
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import rank
from loopwatch_core.shared.drill import FAILURES, Fault, FaultName
from loopwatch_core.vocabulary import ACTIONS, REASONS
from loopwatch_processor.store.rows import StoredChain, StoredFinding, StoredStep

# Whatever comes from a trace goes in as a string literal, or as a name of ASCII letters: never in a comment.
_TEST: Final = '''"""Replays a fault that loopwatch found. The agent's other tools really run."""

import sys

FINDING = {{
    "trace_id": {trace_id},
    "code": {code},
    "message": {message},
}}
COMMAND = [{command}]


def test_{name}(loopwatch_drill):
    loopwatch_drill({arguments}).run(COMMAND)
'''
_PYTHON: Final = re.compile(r"python(3(\.\d+)?)?")


def as_test(chain: StoredChain, span_id: str, command: Sequence[str]) -> str:
    """The source of a pytest test that replays a stored finding.

    That is the trace's first finding that a fault caused, or that of the span whose id starts with `span_id`.
    """
    finding, fault = _replayable(chain, span_id)
    arguments = [_literal(fault.name), f"target={_literal(fault.target)}"]
    if fault.name == "guardrail-block":
        arguments.append(f"rule={_literal(fault.rule)}")
    elif fault.name not in ("tool-null", "tool-empty"):
        arguments.append(f"reason={_literal(fault.reason)}")
    # Plain code acts on an empty result, and leaves no answer to judge.
    arguments.append(f"require={_literal('delivered' if fault.name == 'tool-empty' else 'acted')}")
    program = "sys.executable" if _PYTHON.fullmatch(command[0]) else _literal(command[0])
    source = _TEST.format(
        trace_id=_literal(chain.trace_id),
        code=_literal(finding.labels.code),
        message=_literal(finding.message),
        command=", ".join([program, *map(_literal, command[1:])]),
        name="_".join(re.findall(r"[a-z0-9]+", f"{fault.name} in {fault.target[:60]}".lower())),
        arguments=", ".join(arguments),
    )
    return source if program == "sys.executable" else source.replace("import sys\n\n", "", 1)


def _replayable(chain: StoredChain, span_id: str) -> tuple[StoredFinding, Fault]:
    findings = [finding for finding in chain.findings if finding.span_id.startswith(span_id)]
    if not findings:
        raise UsageError(f"Trace {chain.trace_id} has no finding{f' on span {span_id}' if span_id else ''}.")
    steps = {step.step_id: step for step in chain.steps}
    for finding in sorted(findings, key=lambda finding: (not finding.root, finding.at, rank(finding.labels.code))):
        if (step := steps.get(finding.step_id)) is not None and (fault := _fault_behind(step, chain)) is not None:
            return finding, fault
    codes = ", ".join(sorted({finding.labels.code for finding in findings}))
    raise UsageError(f"There is no fault to replay: no failed, empty or blocked call is behind {codes}.")


def _fault_behind(step: StoredStep, chain: StoredChain) -> Fault | None:
    if step.kind not in ACTIONS:
        return None
    if step.outcome == "failed":
        reason = REASONS[step.reason] if step.reason in FAILURES else "error_result"
        return Fault(_failure_of(step), step.name, reason)
    if step.kind == "memory_write":
        return None
    signals = (signal.labels for signal in chain.signals if signal.step_id == step.step_id)
    dropped = next((signal for signal in signals if signal.delivery in ("dropped", "quarantined")), None)
    if dropped is not None or step.reason == "guardrail":
        return Fault("guardrail-block", step.name, rule=(dropped and dropped.rule) or "drill")
    return Fault("tool-empty", step.name) if step.outcome == "empty" else None


def _failure_of(step: StoredStep) -> FaultName:
    if step.kind == "memory_write":
        return "memory-silent" if step.silent else "memory-exception"
    return "tool-null" if step.reason == "null_result" else "tool-error" if step.silent else "tool-exception"


def _literal(text: str) -> str:
    """In ASCII, so that no character can hide or reorder the code around it."""
    escaped = text.encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"'

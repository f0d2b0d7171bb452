"""The report as JSON. Fields may be added under one `schema` number, and none is ever removed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Final

from loopwatch_core.model.corrections import rule_of, setting_for
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.health import figures_json
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.render import json_incident
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.report.savings import savings

SCHEMA: Final = 1


def json_report(tally: Tally, incidents: Sequence[Incident] = ()) -> dict[str, Any]:
    roots = {id(finding) for _, finding in tally.roots}
    return {
        "schema": SCHEMA,
        "summary": {
            "spans": tally.spans,
            "traces": len(tally.traces),
            "rejected": tally.rejected,
            "runs": tally.runs.total(),
            "missing_signals": tally.missing_signals,
            "too_poor_to_judge": tally.blind_spots.are_wide,
        },
        "health": figures_json(tally.health()),
        "incidents": list(map(json_incident, incidents)),
        "steps": [_step(trace_id, step) for trace_id, step in tally.steps],
        "signals": [_signal(trace_id, signal) for trace_id, signal in tally.signals],
        "findings": [_finding(trace_id, finding, id(finding) in roots) for trace_id, finding in tally.findings],
        "evaluations": [_evaluation(evaluation) for evaluation in tally.evaluations],
        "breakers": list(map(asdict, savings(tally))),
        "blind_spots": [spot._asdict() for spot in tally.blind_spots.found()],
        "problems": [{"file": p.path, "line": p.line, "message": p.message} for p in tally.problems],
    }


def _about(trace_id: bytes, step: Step) -> dict[str, Any]:
    return {"trace_id": trace_id.hex(), "span_id": step.span_id.hex(), "agent": step.agent}


def _step(trace_id: bytes, step: Step) -> dict[str, Any]:
    verdict = step.verdict
    return _about(trace_id, step) | {
        "kind": step.kind,
        "name": step.name,
        "outcome": verdict.outcome,
        "reason": verdict.reason,
        "silent": verdict.silent,
        "error_code": verdict.code,
        "rule": verdict.rule or None,
        "inferred": step.inferred,
        "service": step.origin.service,
        "conversation": step.conversation or None,
    }


def _signal(trace_id: bytes, signal: Signal) -> dict[str, Any]:
    return _about(trace_id, signal.step) | {
        "step": signal.step.name,
        "outcome": signal.step.verdict.outcome,
        "feedback_to": signal.feedback_to,
        "delivery": signal.delivery,
        "response": signal.response,
    }


def _finding(trace_id: bytes, finding: Finding, is_root: bool) -> dict[str, Any]:
    return _about(trace_id, finding.step) | {
        "code": finding.code,
        "step": finding.step.name,
        "message": finding.message,
        "severity": finding_type(finding.code).severity,
        "root": is_root,
        "rule": rule_of(finding),
        "setting": setting_for(finding) or None,
    }


def _evaluation(evaluation: Evaluation) -> dict[str, Any]:
    ids = {"trace_id": evaluation.trace_id.hex(), "span_id": evaluation.span_id.hex()}
    return ids | {"name": evaluation.name, "label": evaluation.label or None, "score": evaluation.score}

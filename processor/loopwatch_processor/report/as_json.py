"""The report as JSON. Fields may be added under one `schema` number, and none is ever removed."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, BinaryIO, Final

import msgspec

from loopwatch_core.model.corrections import rule_of, setting_for
from loopwatch_core.model.findings import root_findings
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.health import figures_json
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.render import json_incident
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.pipeline.tally import Tally, Totals
from loopwatch_processor.report.savings import savings

SCHEMA: Final = 1

_IN_MEMORY: Final = 4 * 1024**2

_encode = msgspec.json.Encoder().encode


def json_report(tally: Tally, incidents: Sequence[Incident] = ()) -> dict[str, Any]:
    return _outline(tally, incidents) | _rows(tally.steps, tally.signals, tally.findings, tally.roots)


class JsonReport:
    """A sink that gives the same report for any number of traces, as its long lists wait in temporary files."""

    def __init__(self) -> None:
        self._lists = {name: tempfile.SpooledTemporaryFile(_IN_MEMORY) for name in _rows((), (), (), ())}  # noqa: SIM115

    def on_judged(self, judged: Judged) -> None:
        parts = judged.steps, [*judged.signals, *judged.stated_signals], judged.findings, root_findings(judged.findings)
        with_ids: list[Any] = [[(judged.trace_id, each) for each in part] for part in parts]
        for name, rows in _rows(*with_ids).items():
            if rows:
                self._lists[name].write(b"," + _encode(rows)[1:-1])

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """The totals have them."""

    def write(self, out: BinaryIO, totals: Totals, incidents: Sequence[Incident]) -> None:
        out.write(_encode(_outline(totals, incidents))[:-1])
        for name, rows in self._lists.items():
            out.write(b',"%b":[' % name.encode())
            rows.seek(1)
            shutil.copyfileobj(rows, out)
            out.write(b"]")
        out.write(b"}\n")

    def close(self) -> None:
        for rows in self._lists.values():
            rows.close()


def _rows(
    steps: Iterable[tuple[bytes, Step]],
    signals: Iterable[tuple[bytes, Signal]],
    findings: Iterable[tuple[bytes, Finding]],
    roots: Iterable[tuple[bytes, Finding]],
) -> dict[str, list[dict[str, Any]]]:
    root_ids = {id(finding) for _, finding in roots}
    return {
        "steps": [_step(trace_id, step) for trace_id, step in steps],
        "signals": [_signal(trace_id, signal) for trace_id, signal in signals],
        "findings": [_finding(trace_id, finding, id(finding) in root_ids) for trace_id, finding in findings],
    }


def _outline(tally: Totals, incidents: Sequence[Incident]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "summary": {
            "spans": tally.spans,
            "traces": tally.trace_count,
            "rejected": tally.rejected,
            "runs": tally.runs.total(),
            "missing_signals": tally.missing_signals,
            "too_poor_to_judge": tally.blind_spots.are_wide,
        },
        "health": figures_json(tally.health()),
        "incidents": list(map(json_incident, incidents)),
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

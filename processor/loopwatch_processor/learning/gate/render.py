"""A verdict for the terminal, a pull request, a CI server and a program. Text from cases stays text in each."""

from typing import Any, Final
from xml.etree import ElementTree

from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import in_markdown, named
from loopwatch_processor.learning.gate.checks import GateCheck
from loopwatch_processor.learning.gate.decision import CaseGroup, GateVerdict, SideSummary

_HEADINGS: Final = ("cases", "count", "baseline", "candidate", "change", "better", "worse")
_JUNIT_TAGS: Final = {"passed": "system-out", "failed": "failure", "skipped": "skipped"}


def as_text(verdict: GateVerdict) -> str:
    checks = [(_state(check), check.name, plain(check.message)) for check in verdict.checks]
    groups = [_HEADINGS, *([plain(cell, 40) for cell in row] for row in _group_rows(verdict))]
    parts = [
        [plain(_headline(verdict))],
        table(checks, "<<<"),
        table(groups, "<>>>>>>"),
        [plain(note) for note in _notes(verdict)],
        [f"warning: {plain(caution.message)}" for caution in verdict.cautions],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def as_markdown(verdict: GateVerdict) -> str:
    checks = [(check.name, _state(check), check.message) for check in verdict.checks]
    parts = [
        [f"## {in_markdown(_headline(verdict))}"],
        _markdown_table(("check", "result", "why"), "---|---|---", checks),
        _markdown_table(_HEADINGS, "---" + "|--:" * 6, _group_rows(verdict)),
        [f"- {in_markdown(note)}" for note in _notes(verdict)]
        + [f"- **Warning:** {in_markdown(caution.message)}" for caution in verdict.cautions],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"


def as_junit(verdict: GateVerdict) -> str:
    """A test for each check, so that the file fails exactly when the gate does."""
    states = [check.state for check in verdict.checks]
    counts = {"tests": len(states), "failures": states.count("failed"), "errors": 0, "skipped": states.count("skipped")}
    attributes = {"name": "loopwatch gate", **{name: str(count) for name, count in counts.items()}}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for check in verdict.checks:
        test = ElementTree.SubElement(suite, "testcase", classname="gate", name=check.name)
        message = plain(check.message)
        summary = {} if check.state == "passed" else {"message": message}
        ElementTree.SubElement(test, _JUNIT_TAGS[check.state], summary).text = message
    ElementTree.SubElement(suite, "system-out").text = as_text(verdict)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def as_json(verdict: GateVerdict) -> dict[str, Any]:
    test = verdict.test
    return {
        "schema": 1,
        "accepted": verdict.accepted,
        "gain_shown": verdict.gain_shown,
        "baseline": verdict.baseline,
        "candidate": verdict.candidate,
        "scale": verdict.scale,
        "cases": test.cases,
        "change": test.mean,
        "p_value": test.p_gain,
        "test": test.method,
        "checks": verdict.checks,
        "warnings": verdict.cautions,
        "difficulties": verdict.by_difficulty(),
        "blind": verdict.blind(),
        "golden": verdict.golden,
        "worse": verdict.worse,
    }


def _headline(verdict: GateVerdict) -> str:
    outcome = "Accepted" if verdict.accepted else "Rejected"
    return f"{outcome}: {verdict.candidate.name} against {verdict.baseline.name}"


def _state(check: GateCheck) -> str:
    return "FAILED" if check.state == "failed" else check.state


def _group_rows(verdict: GateVerdict) -> list[tuple[str, ...]]:
    return [_group_row(group) for group in (verdict.whole(), *verdict.by_difficulty(), verdict.blind()) if group]


def _group_row(group: CaseGroup) -> tuple[str, ...]:
    before, after = group.baseline * 100, group.candidate * 100
    scores = f"{before:.1f}", f"{after:.1f}", f"{round(after - before, 1) + 0.0:+.1f}"
    return group.name, f"{group.cases:,}", *scores, f"{group.better:,}", f"{group.worse:,}"


def _notes(verdict: GateVerdict) -> list[str]:
    notes = [
        f"100 points are a score of {verdict.scale:g}. The set's hash is {verdict.candidate.set_hash}.",
        f"Spread between runs: baseline {_spread(verdict.baseline)}, candidate {_spread(verdict.candidate)}.",
    ]
    return [*notes, f"Got worse: {named(verdict.worse)}."] if verdict.worse else notes


def _spread(side: SideSummary) -> str:
    if side.spread is None:
        return "unknown (one run)" if side.runs == 1 else "unknown (only one whole run)"
    return f"{side.spread * 100:.1f} points ({side.runs:,} runs)"


def _markdown_table(headings: tuple[str, ...], rule: str, rows: list[Any]) -> list[str]:
    head, *body = (f"| {' | '.join(map(in_markdown, row))} |" for row in (headings, *rows))
    return [head, f"|{rule}|", *body]

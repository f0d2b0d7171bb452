"""For each finding, the rule that raised it and the setting that would change it."""

import json
from typing import Final

from loopwatch_core.model.steps import Finding
from loopwatch_core.outcome.verdicts import Verdict

# These repeat a step's verdict, or follow from it, so they are wrong when the verdict is.
_OF_VERDICT: Final = frozenset({"FDB-001", "FDB-002", "FDB-003", "FDB-005", "FDB-008", "FDB-009", "FDB-011"})
_FOR_THE_TOOL: Final = {"FDB-010": "polling: true", "FDB-018": "polling: true"}
_IN_GENERAL: Final = {
    "FDB-006": "routes: {{{name}: AGENT}}",
    "FDB-011": "trip_after_failures: NUMBER",
    "FDB-013": "max_turns, max_tokens or max_feedback_share: NUMBER",
    "FDB-014": "tools: {{{name}: …}}, by `after`, `forbidden`, `required` or `required_arguments`",
    "FDB-015": "tools: {{{name}: …}}, by `require_source` or `max_scope`",
}


def rule_of(finding: Finding) -> str:
    """The rule that judged the step. A finding that no verdict leads to is a rule of its own."""
    return finding.step.verdict.rule if finding.code in _OF_VERDICT and finding.step.verdict.rule else finding.code


def setting_for(finding: Finding) -> str:
    """As a line of loopwatch.yaml, or "" where what was seen leaves nothing to decide."""
    step = finding.step
    if finding.code in _OF_VERDICT and step.kind != "agent" and (setting := setting_against(step.verdict, step.name)):
        return setting
    if finding.code == "FDB-007" and step.blocked_by:
        return f"expected_guardrails: [{_as_yaml(step.blocked_by)}]"
    if finding.code in _FOR_THE_TOOL and step.kind == "tool":
        return _for_tool(step.name, _FOR_THE_TOOL[finding.code])
    return _IN_GENERAL.get(finding.code, "").format(name=_as_yaml(step.name))


def setting_against(verdict: Verdict, tool: str) -> str:
    """The setting that would overturn a verdict. None overturns an exception or an error flag."""
    if verdict.rank == 2 or verdict.outcome in ("paused", "blocked"):
        return ""
    if verdict.outcome == "ok":
        return _for_tool(tool, "failed_if: PATTERN")
    if verdict.rule == "structure.none":
        return _for_tool(tool, "none_is: empty")
    return _for_tool(tool, f"ignore_rules: [{verdict.rule}]") if verdict.rule else ""


def _for_tool(tool: str, setting: str) -> str:
    return f"tools: {{{_as_yaml(tool)}: {{{setting}}}}}"


def _as_yaml(name: str) -> str:
    return name if name.replace("-", "_").isidentifier() else json.dumps(name, ensure_ascii=False)

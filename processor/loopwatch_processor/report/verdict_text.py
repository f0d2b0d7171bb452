"""How one result would be judged, and why."""

from typing import Any, Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.corrections import setting_against
from loopwatch_core.outcome import read_text
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH
from loopwatch_core.outcome.verdicts import judge
from loopwatch_core.text.masking import mask_excerpt
from loopwatch_processor.common.terminal import plain

_RESTS_ON: Final = {1: "your settings", 2: "an error flag", 3: "a dependency", 4: "its structure", 5: "its wording"}


def explain(tool: str, result: str, rules: Rules) -> dict[str, Any]:
    summary = read_text(result)
    verdict, said = judge("tool", tool, summary, None, rules.for_tool(tool)), summary.content_verdict
    is_set_aside = verdict.outcome == "ok" and not verdict.rule and said.state != "ok" and said.rule
    return {
        "tool": tool,
        "outcome": verdict.outcome,
        "reason": verdict.reason,
        "silent": verdict.silent,
        "rule": verdict.rule or None,
        "rests_on": _RESTS_ON[verdict.rank] if verdict.rule else None,
        "set_aside": said.rule if is_set_aside else None,
        "evidence": mask_excerpt(said.evidence, EVIDENCE_LENGTH, rules.mask) or None,
        "enforceable": verdict.outcome == "failed" and not verdict.rests_on_wording,
        "setting": setting_against(verdict, tool) or None,
    }


def verdict_text(about: dict[str, Any]) -> str:
    if about["rule"]:
        rule = f"{about['rule']}, by {about['rests_on']}"
    elif about["set_aside"]:
        rule = f"{about['set_aside']} fits, and does not count against this tool"
    else:
        rule = "none speaks against it"
    enforce = "acts on it" if about["enforceable"] else "leaves it alone, since only its wording says so"
    lines = {
        "outcome": ", ".join(filter(None, (about["outcome"], about["reason"], about["silent"] and "silent"))),
        "rule": rule,
        "evidence": about["evidence"],
        "enforce": about["outcome"] == "failed" and enforce,
        "if wrong": about["setting"],
    }
    return "".join(f"{label:<10}{plain(text, 300)}\n" for label, text in lines.items() if text)

"""The user's own rules about one run's calls (FDB-014), and the required call that an answer lacks (FDB-012)."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from loopwatch_core.config.tool_rules import Agents, Rules, ToolRule, names_in
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.vocabulary import ACTIONS

_MAX_AGENTS: Final = 256


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A run's calls are checked only against the user's own rules."""
    return bool(rules.checked_tools)


class Trajectory(Struct):
    """Takes a run's steps in order. It keeps only names, and of tools only those that a rule names."""

    worked: set[str] = set()  # in this run, or in an earlier turn
    called: set[str] = set()  # or asked for
    agents: set[str] = set()
    handed_off: set[str] = set()
    knows_earlier_turns: bool = False  # `worked` holds what they did
    may_have_worked: bool = False  # something ran before that cannot be named
    is_partial: bool = False  # some of its steps may be out of sight
    has_model: bool = False
    has_call: bool = False
    is_resumed: bool = False  # it began with a call that a model had asked for before
    is_cut_short: bool = False

    def observe(self, step: Step, rules: Rules) -> Finding | None:
        if len(self.agents) < _MAX_AGENTS:
            self.agents.add(step.agent)
            if step.kind == "handoff":
                self.handed_off.add(step.agent)
        self.is_cut_short |= step.verdict.outcome == "paused" or step.verdict.reason == "breaker_open"
        if step.kind == "model":
            self._observe_model(step, rules)
        elif step.kind in ACTIONS:
            return self._observe_call(step, rules)
        return None

    def finish(self, run: Step, rules: Rules) -> list[Finding]:
        """Only a run that was seen from its start to a good end can be said to lack a call."""
        is_whole = not (self.is_partial or self.is_cut_short or (self.is_resumed and self.has_model) or run.delegator)
        if not is_whole or run.kind != "agent" or run.verdict.outcome not in ("ok", "unverified"):
            return []
        bound = (self.agents | {run.agent}) - self.handed_off
        lacking = " and ".join(
            name
            for name, rule in rules.tools.items()
            if _binds(rule.required, bound) and self.called.isdisjoint((name, rule.fallback))
        )
        if not lacking:
            return []
        findings = [Finding("FDB-014", run, f"{run.agent} finished without a call of {lacking}, which is required")]
        if self.has_model:
            findings.append(Finding("FDB-012", run, f"{run.agent} answered without ever calling {lacking}"))
        return findings

    def _observe_model(self, call: Step, rules: Rules) -> None:
        if call.prompt is not None and not self.has_model:
            earlier = {in_prompt.name for in_prompt in call.prompt.results if not (self.has_call and in_prompt.fresh)}
            self.worked |= earlier & rules.checked_tools
            self.may_have_worked |= "" in earlier or not call.prompt.has_all_results
            self.is_resumed |= not self.has_call and any(in_prompt.fresh for in_prompt in call.prompt.results)
            self.knows_earlier_turns = True
        if call.reply is not None:
            self.called |= {request.name for request in call.reply.requests} & rules.checked_tools
        self.has_model = True

    def _observe_call(self, call: Step, rules: Rules) -> Finding | None:
        is_resumed = bool(call.call_id) and not (self.has_model or self.has_call)
        self.is_resumed |= is_resumed
        self.has_call |= call.kind == "tool"
        if call.name not in rules.checked_tools or call.verdict.outcome == "paused":
            return None
        broken = self._broken_rules(call, rules.for_tool(call.name), is_resumed)
        self.called.add(call.name)
        if call.verdict.outcome not in ("failed", "blocked"):
            self.worked.add(call.name)
        return Finding("FDB-014", call, f"{call.agent} called {call.name} {', and '.join(broken)}") if broken else None

    def _broken_rules(self, call: Step, rule: ToolRule, is_resumed: bool) -> list[str]:
        broken = []
        if _binds(rule.forbidden, {call.agent}):
            broken.append("though that is forbidden")
        is_unseen = self.is_partial or self.may_have_worked or (call.conversation and not self.knows_earlier_turns)
        lacking = [name for name in names_in(rule.after) if name not in self.worked]
        if lacking and not (is_unseen or is_resumed):
            broken.append(f"before {' and '.join(lacking)} had worked")
        given = call.arguments.given() if rule.required_arguments and call.arguments is not None else None
        if given is not None and (missing := [name for name in names_in(rule.required_arguments) if name not in given]):
            broken.append(f"without {' and '.join(missing)}")
        return broken


def _binds(wanted: Agents, agents: set[str]) -> bool:
    return wanted if isinstance(wanted, bool) else not agents.isdisjoint(names_in(wanted))

"""What one run has spent, against its budgets (FDB-013)."""

from collections.abc import Sequence

from msgspec import Struct

from loopwatch_core.config.tool_rules import Limits, Rules
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Step


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A budget counts every model call, so it may be exceeded wherever one is set."""
    return has_budget(rules.limits)


def has_budget(limits: Limits) -> bool:
    return bool(limits.max_turns or limits.max_tokens or limits.max_feedback_share)


class Spending(Struct, gc=False):
    turns: int = 0
    tokens: int = 0
    crowded: bool = False  # failed results have taken too much of a prompt

    def is_out_of_turns(self, limits: Limits) -> bool:
        return limits.max_turns is not None and self.turns >= limits.max_turns

    def is_out_of_tokens(self, limits: Limits) -> bool:
        return limits.max_tokens is not None and self.tokens > limits.max_tokens


def feedback_share(prompt: Prompt) -> float:
    """The share of failed results in the instructions, the user's messages and the results, by length."""
    failed = sum(
        in_prompt.summary.size for in_prompt in prompt.results if in_prompt.summary.content_verdict.state == "failed"
    )
    return failed and failed / (prompt.prose_size + sum(in_prompt.summary.size for in_prompt in prompt.results))

"""Shows raw values to the rules about trajectories, answers, memories and reflections."""

from collections.abc import Callable, Iterator

from loopwatch_core.checks.memories import check_write
from loopwatch_core.checks.reflections import check_reflection
from loopwatch_core.checks.trajectories import Trajectory
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.text.plain import Flattener


def findings_of(step: Step, trajectory: Trajectory | None, rules: Rules) -> list[Finding]:
    found = [trajectory.observe(step, rules) if trajectory is not None else None]
    if step.kind == "reflection":
        found.append(check_reflection(step))
    elif step.memory_scope or (step.name in rules.checked_tools and step.kind not in ("agent", "model")):
        found.append(check_write(step, rules.for_tool(step.name)))
    return [finding for finding in found if finding is not None]


def context_of(
    prompt: Prompt, contents: Callable[[], list[object]], calls: Callable[[], list[Step]]
) -> Iterator[bytes]:
    """What a model had been shown and had asked for, or nothing if some of it is out of sight."""
    if not prompt.opening or (prompt.results and not prompt.has_history):  # the provider keeps the history
        return
    texts = [call.arguments.excerpt for call in calls() if call.arguments is not None]
    for content in contents():
        flattener = Flattener()
        texts.append(content if type(content) is str else repr(flattener.flatten(content)).replace("'", '"'))
        if not flattener.complete:
            return
    yield from (text.encode("utf-8", "replace") for text in texts)

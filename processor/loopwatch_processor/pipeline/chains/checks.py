"""Shows a trace's steps to the rules about trajectories, answers, memories and reflections."""

from collections.abc import Collection, Iterator
from typing import Final

from msgspec import Struct

from loopwatch_core.bounded import put_bounded
from loopwatch_core.checks.grounding import leaves_a_gap
from loopwatch_core.checks.memories import check_write
from loopwatch_core.checks.reflections import check_reflection
from loopwatch_core.checks.trajectories import Trajectory
from loopwatch_core.checks.user_answers import UserAnswers
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

_MAX_RUNS: Final = 256
_MAX_ANSWERS: Final = 32  # of one part of a trace; each may need all of the context read


class Checks(Struct):
    """The state of the checks for one trace. It outlasts the parts of a long run that are released."""

    trajectories: dict[bytes, Trajectory] = {}  # by run
    answers: dict[bytes, UserAnswers] = {}  # by run

    def see(
        self, steps: list[Record], runs: list[Record], after_gaps: Collection[bytes], is_partial: bool, rules: Rules
    ) -> list[Finding]:
        found = [*self._of_single_steps(steps, rules), *self._of_answers(steps, after_gaps, is_partial)]
        if rules.checked_tools:
            found += self._of_trajectories(steps, runs, is_partial, rules)
        return [each for each in found if each is not None and not _is_stated(each)]

    def _of_single_steps(self, steps: list[Record], rules: Rules) -> Iterator[Finding | None]:
        for step in steps:
            if step.resolves_itself or step.kind in ("agent", "model"):  # the agent saw more than its spans show
                continue
            if step.kind == "reflection":
                yield check_reflection(step)
            elif (step.memory_scope or step.name in rules.checked_tools) and not leaves_a_gap(step):
                read_deferred(step)
                yield check_write(step, rules.for_tool(step.name))

    def _of_answers(
        self, steps: list[Record], after_gaps: Collection[bytes], is_partial: bool
    ) -> Iterator[Finding | None]:
        checked = [at for at, step in enumerate(steps) if step.shown][-_MAX_ANSWERS:]
        for at, step in enumerate(steps):
            if step.resolves_itself or not (step.kind in ACTIONS or (step.kind == "model" and not step.inner)):
                continue
            if (run := self.answers.get(step.run)) is None:
                put_bounded(self.answers, step.run, run := UserAnswers(has_acted=is_partial), _MAX_RUNS)
            if step.span_id in after_gaps:
                run.lose_sight()
            if step.unread and (run.may_check if step.kind == "model" else leaves_a_gap(step)):
                read_deferred(step)
            if step.kind != "model":
                run.see_call(step)
                continue
            if run.waiting is not None:
                yield run.see_turn(step)
            if step.reply is None or not run.may_check:
                continue
            if step.reply.hosted:
                run.lose_sight()
            elif step.reply.answer and at in checked:
                run.see_answer(step, _context_of(steps, at, is_partial))

    def finish(self) -> list[Finding]:
        """No other answer will come."""
        return [found for run in self.answers.values() if (found := run.finish()) and not _is_stated(found)]

    def _of_trajectories(
        self, steps: list[Record], runs: list[Record], is_partial: bool, rules: Rules
    ) -> Iterator[Finding | None]:
        for step in steps:
            if step.span_id == step.run and not step.inferred:
                continue
            trajectory = self.trajectories.get(step.run)
            if trajectory is None:
                # Agents that run one after another in a trace may share the work.
                worked = {name for other in self.trajectories.values() for name in other.worked}
                trajectory = Trajectory(worked)
                if len(self.trajectories) < _MAX_RUNS:
                    self.trajectories[step.run] = trajectory
            trajectory.is_partial |= is_partial or step.orphan
            read_deferred(step)
            yield trajectory.observe(step, rules)
        called = {name for trajectory in self.trajectories.values() for name in trajectory.called}
        for run in runs:
            # A root that came alone may have lost its other spans.
            if not is_partial and (trajectory := self.trajectories.get(run.span_id)) is not None:
                trajectory.called = called
                yield from trajectory.finish(run, rules)


def _is_stated(finding: Finding) -> bool:
    return isinstance(finding.step, Record) and finding.code in dict(finding.step.stated_findings)


def _context_of(steps: list[Record], at: int, is_partial: bool) -> Iterator[bytes]:
    """All that the model call at that place had been shown and had said, or nothing if some of it is out of sight."""
    answer = steps[at]
    if answer.prompt is None or not answer.shown:
        return
    earlier = [step for step in steps[:at] if step.invocation == answer.invocation]
    calls = [step for step in earlier if step.kind == "model" and step.verdict.outcome != "failed"]
    if not (answer.prompt.opening and answer.prompt.has_history):
        if is_partial or not _add_up([*calls, answer]):
            return
        yield from (part for call in calls for part in (call.shown, call.said))
    yield answer.shown
    yield from (step.result.excerpt.encode("utf-8", "replace") for step in earlier if step.result is not None)


def _add_up(calls: list[Record]) -> bool:
    """Whether these prompts together hold the conversation, where the emitter may send only what is new in each."""
    prompts = [call.prompt for call in calls if call.prompt is not None and call.shown]
    if len(prompts) < len(calls) or not prompts[0].opening or (prompts[0].results and not prompts[0].has_history):
        return False
    sends_only_news = any(prompt.results and not prompt.has_history for prompt in prompts) or not prompts[-1].opening
    return (
        not (sends_only_news and calls[0].conversation) or prompts[0].opens_with_system
    )  # else it may be a later turn

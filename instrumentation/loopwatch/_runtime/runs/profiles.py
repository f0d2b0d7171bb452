"""Puts on a sample of the spans what comparisons need to know of results, so that they need no content."""

from typing import Final

from loopwatch._export.span import Attributes
from loopwatch_core import attributes as names
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import result_profile
from loopwatch_core.outcome.profiles import RunSampler, hide_profile

_MOST_AWAITED: Final = 1_000
_LONGEST_ID: Final = 200

_sampler: Final = RunSampler()
_awaited: Final[set[str]] = set()  # ids of the profiled calls whose results have not been in a prompt yet


def add_profile(attributes: Attributes, step: Step, captures_content: bool) -> None:
    """For a call that went well."""
    if step.result is None or step.result.content_verdict.state != "ok":
        return
    if not (_sampler.has_room((step.agent, step.name), step.end) or _sampler.draws(step.run or step.span_id)):
        return
    if profile := result_profile(step.result):
        attributes[names.RESULT_PROFILE] = profile if captures_content else hide_profile(profile)
        if 0 < len(step.call_id) <= _LONGEST_ID:
            if len(_awaited) >= _MOST_AWAITED:
                _awaited.clear()
            _awaited.add(step.call_id)


def add_sizes_in_prompt(attributes: Attributes, step: Step) -> None:
    """For a model call: how much its prompt holds of each new result that was profiled."""
    if _awaited and step.prompt is not None:
        sizes = {
            each.call_id: each.summary.size for each in step.prompt.results if each.fresh and each.call_id in _awaited
        }
        if sizes:
            _awaited.difference_update(sizes)
            attributes[names.PROMPT_SIZES] = " ".join(f"{call_id}:{size}" for call_id, size in sizes.items())

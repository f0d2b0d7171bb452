"""Gathers old traces' tool calls, to show what the fleet breakers would have done."""

from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy, effect_of
from loopwatch_core.breakers.fleet.replay import ReplayedCall, ReplayOutcome, replay
from loopwatch_core.config import Settings
from loopwatch_processor.fleet.breakers.calls import CALL_KINDS, breaker_of
from loopwatch_processor.importers.spans import is_timed
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation


class FleetReplay:
    """The sink of the pipeline that gathers tool calls to replay them through the fleet breakers."""

    def __init__(self, settings: Settings) -> None:
        self._rules = settings.rules
        self._policy = BreakerPolicy.of(settings)
        self._breakers: dict[BreakerId, BreakerId] = {}  # one copy of each, for all its calls
        self._calls: list[ReplayedCall] = []

    def on_judged(self, judged: Judged) -> None:
        trace_id = judged.trace_id.hex()
        for step in judged.steps:
            # A call with no span of its own does not feed a live breaker either.
            is_live = step.kind in CALL_KINDS and not step.inferred and is_timed(step.start)
            if is_live and (breaker := breaker_of(step, self._rules)):
                breaker = self._breakers.setdefault(breaker, breaker)
                effect = effect_of(step.verdict, self._rules.for_tool(breaker.tool))
                self._calls.append(ReplayedCall(breaker, trace_id, step.start / 1e9, step.end / 1e9, effect))

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """They say nothing of tools."""

    def outcomes(self) -> list[ReplayOutcome]:
        return replay(self._calls, self._policy)

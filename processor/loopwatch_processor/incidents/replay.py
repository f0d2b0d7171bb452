"""Incidents in trace files, found as the processor would have found them, with the spans' times as the clock."""

from itertools import groupby
from operator import attrgetter
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.nanoseconds import HOUR, MINUTE
from loopwatch_processor.common.spool import Spool
from loopwatch_processor.importers.spans import is_timed
from loopwatch_processor.incidents.detector import Detector
from loopwatch_processor.incidents.model import Incident, by_urgency
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.observations import Observer
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.pipeline.slices import ObservedTrace, Slicer, coarsened

_MOST_SLICES: Final = 2_000
_STRETCHES: Final = 200  # so that a long input does not take a step of the detector for each quiet run


class IncidentReplay:
    """A sink of the pipeline. Files come in any order, so nothing is tested until all are read."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._observer = Observer(expected=rules.expected)
        self._traces = Spool(ObservedTrace)
        self._first, self._last = 2**64, 0

    def on_judged(self, judged: Judged) -> None:
        if observations := self._observer.observe(judged):
            trace = ObservedTrace.of(judged, observations)
            if is_timed(trace.end):
                self._traces.add(trace, trace.end)
                self._first, self._last = min(self._first, trace.end), max(self._last, trace.end)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """No measure counts them."""

    def incidents(self) -> list[Incident]:
        """The most urgent first. It can be asked once."""
        length = max(self._last - self._first, 0)
        slicer, detector = Slicer(min(HOUR, max(MINUTE, length // _STRETCHES))), Detector(self._rules)
        for (trace,) in self._traces.take():
            slicer.add(trace)
        for now, together in groupby(coarsened(slicer.take(), _MOST_SLICES), attrgetter("end")):
            for each in together:
                detector.see(each, now)
            detector.review(now)
        return sorted(detector.incidents.values(), key=by_urgency)

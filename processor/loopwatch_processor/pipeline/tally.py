"""Collects verdicts for a report. It is a sink of the pipeline."""

from collections import Counter
from dataclasses import dataclass, field

from loopwatch_core.breakers.fleet.replay import ReplayOutcome
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import root_findings
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common import health
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.importers import Problem
from loopwatch_processor.pipeline.blind_spots import BlindSpots
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation, Record


@dataclass
class Tally:
    """Each step, signal and finding stands with the id of its trace."""

    rules: Rules = field(default_factory=Rules)
    spans: int = 0
    duplicates: int = 0
    rejected: int = 0
    missing_signals: int = 0
    traces: set[bytes] = field(default_factory=set)
    runs: Counter[str] = field(default_factory=Counter)
    steps: list[tuple[bytes, Record]] = field(default_factory=list)
    signals: list[tuple[bytes, Signal]] = field(default_factory=list)
    findings: list[tuple[bytes, Finding]] = field(default_factory=list)
    roots: list[tuple[bytes, Finding]] = field(default_factory=list)
    breakers: list[tuple[bytes, Record]] = field(default_factory=list)
    fleet: list[ReplayOutcome] = field(default_factory=list)  # what fleet breakers would have done
    evaluations: list[Evaluation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    blind_spots: BlindSpots = field(default_factory=BlindSpots)

    def on_judged(self, judged: Judged) -> None:
        trace_id = judged.trace_id
        self.traces.add(trace_id)
        self.blind_spots.see(judged)
        self.runs.update(run.state for run in judged.runs)
        self.steps += ((trace_id, step) for step in judged.steps)
        self.signals += ((trace_id, signal) for signal in (*judged.signals, *judged.stated_signals))
        self.findings += ((trace_id, finding) for finding in judged.findings)
        self.roots += ((trace_id, finding) for finding in root_findings(judged.findings))
        self.breakers += ((trace_id, step) for step in judged.breakers)
        self.missing_signals += sum(missing for _, missing in judged.missing_signals)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        self.evaluations.append(evaluation)

    @property
    def calls(self) -> list[Step]:
        return [step for _, step in self.steps if step.kind in ACTIONS]

    def health(self) -> dict[str, health.Figure]:
        def outcomes(kind: str) -> Counter[str]:
            return Counter(step.verdict.outcome for _, step in self.steps if step.kind == kind)

        deliveries: Counter[str] = Counter(signal.delivery for _, signal in self.signals)
        expected = sum(health.is_expected(signal, self.rules.expected) for _, signal in self.signals)
        return health_figures(
            deliveries, self.missing_signals, expected, tools=outcomes("tool"), memory_writes=outcomes("memory_write")
        )

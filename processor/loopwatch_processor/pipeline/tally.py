"""Sinks of the pipeline that collect verdicts for a report."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from loopwatch_core.breakers.fleet.replay import ReplayOutcome
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import root_findings
from loopwatch_core.model.steps import Finding, Signal
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common import health
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.importers import Problem
from loopwatch_processor.pipeline.blind_spots import BlindSpots
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation, Record

StepName = tuple[str, str]  # an agent, and its step


@dataclass
class Totals:
    """Counts, which take no more memory for more traces."""

    rules: Rules = field(default_factory=Rules)
    spans: int = 0
    duplicates: int = 0
    rejected: int = 0
    missing_signals: int = 0
    expected_signals: int = 0
    judged: int = 0
    runs: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[tuple[str, str, str, Verdict]] = field(default_factory=Counter)  # by kind, agent and step
    fates: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)  # agent, step, delivery and response
    codes: set[str] = field(default_factory=set)
    causes: dict[str, Counter[StepName]] = field(default_factory=dict)  # root findings, by code
    examples: dict[tuple[str, StepName], tuple[bytes, Finding]] = field(default_factory=dict)  # the first of each
    breakers: list[tuple[bytes, Record]] = field(default_factory=list)
    fleet: list[ReplayOutcome] = field(default_factory=list)  # what fleet breakers would have done
    evaluations: list[Evaluation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    blind_spots: BlindSpots = field(default_factory=BlindSpots)

    def on_judged(self, judged: Judged) -> None:
        self.judged += 1
        self.blind_spots.see(judged)
        for run in judged.runs:
            self.runs[run.state] += 1
        self.verdicts.update([(step.kind, step.agent, step.name, step.verdict) for step in judged.steps])
        for signal in (*judged.signals, *judged.stated_signals):
            self.fates[signal.step.agent, signal.step.name, signal.delivery, signal.response] += 1
            self.expected_signals += health.is_expected(signal, self.rules.expected)
        if judged.findings:
            self._count_findings(judged)
        self.breakers += ((judged.trace_id, replace(step, result=None, arguments=None)) for step in judged.breakers)
        self.missing_signals += sum(missing for _, missing in judged.missing_signals)

    def _count_findings(self, judged: Judged) -> None:
        self.codes.update(finding.code for finding in judged.findings)
        for finding in root_findings(judged.findings):
            place = finding.step.agent, finding.step.name
            self.causes.setdefault(finding.code, Counter())[place] += 1
            self.examples.setdefault((finding.code, place), (judged.trace_id, finding))

    def on_evaluation(self, evaluation: Evaluation) -> None:
        self.evaluations.append(evaluation)

    @property
    def trace_count(self) -> int:
        """Each trace of a file is judged once."""
        return self.judged

    @property
    def calls(self) -> list[tuple[StepName, Verdict, int]]:
        found = self.verdicts.items()
        return [((agent, name), verdict, count) for (kind, agent, name, verdict), count in found if kind in ACTIONS]

    def outcomes(self, *kinds: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for (kind, _, _, verdict), count in self.verdicts.items():
            found[verdict.outcome] += count if kind in kinds else 0
        return +found

    def deliveries(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for (_, _, delivery, _), count in self.fates.items():
            found[delivery] += count
        return found

    def health(self) -> dict[str, health.Figure]:
        tools, writes = self.outcomes("tool"), self.outcomes("memory_write")
        return health_figures(
            self.deliveries(), self.missing_signals, self.expected_signals, tools=tools, memory_writes=writes
        )


@dataclass
class Tally(Totals):
    """With each step, signal and finding too, beside the id of its trace."""

    traces: set[bytes] = field(default_factory=set)
    steps: list[tuple[bytes, Record]] = field(default_factory=list)
    signals: list[tuple[bytes, Signal]] = field(default_factory=list)
    findings: list[tuple[bytes, Finding]] = field(default_factory=list)
    roots: list[tuple[bytes, Finding]] = field(default_factory=list)

    def on_judged(self, judged: Judged) -> None:
        super().on_judged(judged)
        trace_id = judged.trace_id
        self.traces.add(trace_id)
        self.steps += ((trace_id, step) for step in judged.steps)
        self.signals += ((trace_id, signal) for signal in (*judged.signals, *judged.stated_signals))
        self.findings += ((trace_id, finding) for finding in judged.findings)
        self.roots += ((trace_id, finding) for finding in root_findings(judged.findings))

    @property
    def trace_count(self) -> int:
        return len(self.traces)

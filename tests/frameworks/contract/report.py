"""What the processor's own pipeline makes of exported spans."""

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline

_ONLY_TAGS = ("FDB-001", "FDB-002")


class Report:
    def __init__(self, payloads, result=None):
        self.result = result  # of the program
        self.exported = b"".join(payloads)
        self.steps, self.signals, self.findings, self.runs = [], [], [], []
        self.missing_signals = 0
        pipeline = Pipeline(Rules(), NO_HURRY, [self])
        for payload in payloads:
            pipeline.add(Batch(BatchKind.TRACES, payload), 0.0)
        pipeline.assembler.finish()
        self.steps.sort(key=lambda step: step.start)

    def on_judged(self, judged):
        self.steps += judged.steps
        self.signals += [*judged.signals, *judged.stated_signals]
        self.findings += judged.findings
        self.runs += judged.runs
        self.missing_signals += sum(count for _, count in judged.missing_signals)

    def on_evaluation(self, evaluation):
        """Agents send none."""

    def of_kind(self, *kinds):
        return [step for step in self.steps if step.kind in kinds]

    def verdicts(self, *kinds):
        return [(step.name, step.verdict.outcome, step.verdict.reason or None) for step in self.of_kind(*kinds)]

    @property
    def fates(self):
        return sorted((signal.feedback_to, signal.delivery, signal.response) for signal in self.signals)

    @property
    def codes(self):
        return {finding.code for finding in self.findings if finding.code not in _ONLY_TAGS}

    def __str__(self):
        lines = [f"{s.kind} {s.name} by {s.agent}: {s.verdict.outcome} {s.verdict.reason or ''}" for s in self.steps]
        lines += [f"signal of {s.step.name} to {s.feedback_to}: {s.delivery}, {s.response}" for s in self.signals]
        return "\n".join(lines + [f"{finding.code}: {finding.message}" for finding in self.findings])

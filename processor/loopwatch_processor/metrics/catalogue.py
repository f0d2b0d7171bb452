"""Every metric that the processor serves. The reference page is made from this."""

from typing import Final, Literal, NamedTuple


class Metric(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    buckets: tuple[float, ...] = ()


SERVICE: Final = ("service_name", "environment")

# Labels whose values come from spans, and so are capped.
OPEN_LABELS: Final = frozenset({*SERVICE, "version", "agent", "step", "feedback_to", "evaluation", "label", "code"})

STEPS: Final = Metric(
    "loopwatch_steps_total",
    "counter",
    (*SERVICE, "version", "agent", "kind", "step", "outcome", "reason"),
    "Steps, one for each logical action however many spans describe it.",
)
SIGNALS: Final = Metric(
    "loopwatch_signals_total",
    "counter",
    (*SERVICE, "version", "agent", "kind", "step", "outcome", "feedback_to", "delivery"),
    "Feedback signals, by whether they reached the agent that had to act.",
)
SIGNALS_MISSING: Final = Metric(
    "loopwatch_signals_missing_total",
    "counter",
    (*SERVICE, "agent"),
    "Signals that a run's root span says were emitted, and that never arrived.",
)
RESPONSES: Final = Metric(
    "loopwatch_signal_responses_total",
    "counter",
    (*SERVICE, "agent", "response"),
    "Feedback signals, by what the agent that had to act then did.",
)
FINDINGS: Final = Metric(
    "loopwatch_findings_total", "counter", (*SERVICE, "agent", "step", "code"), "Findings, by their code."
)
RUNS: Final = Metric(
    "loopwatch_runs_total",
    "counter",
    (*SERVICE, "version", "agent", "state"),
    "Outermost agent invocations, by how they ended.",
)
STEP_DURATION: Final = Metric(
    "loopwatch_step_duration_seconds",
    "histogram",
    (*SERVICE, "kind", "step"),
    "How long steps took. Steps known only from messages are left out.",
    (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300),
)
RUN_TURNS: Final = Metric(
    "loopwatch_run_turns",
    "histogram",
    (*SERVICE, "agent"),
    "Model calls in a run, for runs that show any.",
    (1, 2, 3, 5, 8, 13, 25, 50, 100),
)
RUN_TOKENS: Final = Metric(
    "loopwatch_run_tokens",
    "histogram",
    (*SERVICE, "agent"),
    "Input and output tokens in a run, for runs that report any.",
    (1e3, 4e3, 16e3, 64e3, 256e3, 1e6, 4e6),
)
EVALUATIONS: Final = Metric(
    "loopwatch_evaluations_total",
    "counter",
    (*SERVICE, "version", "evaluation", "label"),
    "Evaluation results, from gen_ai.evaluation.result log events and users' feedback.",
)
EVALUATION_SCORE: Final = Metric(
    "loopwatch_evaluation_score",
    "histogram",
    (*SERVICE, "version", "evaluation"),
    "Evaluation scores of 0 or more.",
    (0, 0.25, 0.5, 0.75, 1, 5, 10, 100),
)

ABOUT_AGENTS: Final = (
    STEPS,
    SIGNALS,
    SIGNALS_MISSING,
    RESPONSES,
    FINDINGS,
    RUNS,
    STEP_DURATION,
    RUN_TURNS,
    RUN_TOKENS,
    EVALUATIONS,
    EVALUATION_SCORE,
)

BUILD: Final = Metric("loopwatch_processor_build_info", "gauge", ("version",), "Always 1.")
REQUESTS: Final = Metric(
    "loopwatch_processor_requests_total",
    "counter",
    ("transport", "signal", "result"),
    "OTLP requests: accepted, invalid, too_large or pushed_back.",
)
SPANS: Final = Metric(
    "loopwatch_processor_spans_total",
    "counter",
    ("result",),
    "Spans: accepted, duplicate, late (after their run had settled) or invalid.",
)
OPEN_CHAINS: Final = Metric("loopwatch_processor_open_chains", "gauge", (), "Traces that are waiting to be judged.")
OPEN_SPANS: Final = Metric("loopwatch_processor_open_spans", "gauge", (), "Spans held for those traces.")
CLOSED_CHAINS: Final = Metric(
    "loopwatch_processor_closed_chains_total",
    "counter",
    ("cause",),
    "Traces closed: ended, timeout (no root came), evicted (too many spans were open) or shadow (another "
    "instrumentor's copy of a run, not counted).",
)
JOURNAL_SIZE: Final = Metric("loopwatch_processor_journal_bytes", "gauge", (), "The journal's size on disk.")
JOURNAL_LAG: Final = Metric(
    "loopwatch_processor_journal_lag_bytes",
    "gauge",
    ("consumer",),
    "What judging or forwarding has yet to read of the journal.",
)
FORWARDED: Final = Metric(
    "loopwatch_processor_forwarded_total",
    "counter",
    ("signal", "result"),
    "Spans and log records sent to the backend: delivered, or refused for good.",
)
FORWARD_RETRIES: Final = Metric(
    "loopwatch_processor_forward_retries_total", "counter", (), "Attempts to forward that will be made again."
)
OVERFLOWS: Final = Metric(
    "loopwatch_processor_label_overflows_total",
    "counter",
    ("metric",),
    "Events counted under `__overflow__` because a label or a metric had too many values.",
)
ERRORS: Final = Metric(
    "loopwatch_processor_errors_total",
    "counter",
    ("stage",),
    "Faults of the processor or its disk, each with a log line.",
)

ABOUT_THE_PROCESSOR: Final = (
    BUILD,
    REQUESTS,
    SPANS,
    OPEN_CHAINS,
    OPEN_SPANS,
    CLOSED_CHAINS,
    JOURNAL_SIZE,
    JOURNAL_LAG,
    FORWARDED,
    FORWARD_RETRIES,
    OVERFLOWS,
    ERRORS,
)

"""Every metric that the processor serves. The reference page is made from this."""

from typing import Final, Literal, NamedTuple


class Metric(NamedTuple):
    """A metric's name, type, labels and help text."""

    name: str
    type: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    buckets: tuple[float, ...] = ()


SERVICE: Final = ("service_name", "environment")

# Labels whose values come from spans, and so are capped.
OPEN_LABELS: Final = frozenset(
    {*SERVICE, "version", "agent", "step", "feedback_to", "heard_by", "evaluation", "label", "code", "rule", "policy"}
)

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
SIGNALS_EXPECTED: Final = Metric(
    "loopwatch_signals_expected_total",
    "counter",
    (*SERVICE, "version", "agent", "step", "rule"),
    "Those of the `dropped` signals that a rule in `expected_guardrails` blocked. The return rate leaves them out.",
)
SIGNALS_MISROUTED: Final = Metric(
    "loopwatch_signals_misrouted_total",
    "counter",
    (*SERVICE, "agent", "step", "feedback_to", "heard_by"),
    "The `misrouted` signals, by who should have heard and who did.",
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
BREAKER_TRIPS: Final = Metric(
    "loopwatch_breaker_trips_total",
    "counter",
    (*SERVICE, "agent", "step", "cause", "mode"),
    "Run breakers that tripped (`enforce`) or would have (`observe`). The cause is `stuck_loop`, `repeated_error`, "
    "`failures`, `turns` or `tokens`.",
)
BREAKER_CALLS: Final = Metric(
    "loopwatch_breaker_saved_calls_total",
    "counter",
    (*SERVICE, "agent", "step", "level", "mode"),
    "Calls that an open `run` or `fleet` breaker stopped (`enforce`) or would have stopped (`observe`).",
)

ABOUT_AGENTS: Final = (
    STEPS,
    SIGNALS,
    SIGNALS_MISSING,
    SIGNALS_EXPECTED,
    SIGNALS_MISROUTED,
    RESPONSES,
    FINDINGS,
    RUNS,
    STEP_DURATION,
    RUN_TURNS,
    RUN_TOKENS,
    EVALUATIONS,
    EVALUATION_SCORE,
    BREAKER_TRIPS,
    BREAKER_CALLS,
)

BREAKER_STATE: Final = Metric(
    "loopwatch_breaker_state",
    "gauge",
    (*SERVICE, "step", "mode", "state"),
    "Fleet breakers: 1 for the current state, of `closed`, `open`, `half_open`, `forced_open` and `disabled`.",
)
REVIEW_BACKLOG: Final = Metric(
    "loopwatch_quarantine_backlog",
    "gauge",
    (*SERVICE, "kind", "rule"),
    "Items that wait for a reviewer: `blocked` by a guardrail's rule, or a `surprise`, whose rule is a finding's code.",
)
REVIEW_AGE: Final = Metric(
    "loopwatch_quarantine_oldest_age_seconds", "gauge", (*SERVICE, "kind", "rule"), "How long the oldest has waited."
)
REVIEW_DECISIONS: Final = Metric(
    "loopwatch_quarantine_decisions",
    "gauge",
    (*SERVICE, "kind", "rule", "decision"),
    "Stored items that a reviewer `released` or `confirmed`. A released block was a false one.",
)
POLICY_CHANGES: Final = Metric(
    "loopwatch_policy_changes",
    "gauge",
    (*SERVICE, "policy", "result"),
    "Evaluated policy changes of the last 30 days: `improved` or `not_improved`.",
)
POLICY_VERSION: Final = Metric(
    "loopwatch_policy_version",
    "gauge",
    (*SERVICE, "policy", "role"),
    "The number of the `current` version and of a running `canary`. 0 is the default in the agent's code.",
)
POLICY_ROLLBACKS: Final = Metric(
    "loopwatch_policy_rollbacks",
    "gauge",
    (*SERVICE, "policy", "by"),
    "Rollbacks of the last 30 days, by the `canary` test or by `hand`.",
)
POLICY_FLAGGED: Final = Metric(
    "loopwatch_policy_flagged",
    "gauge",
    (*SERVICE, "policy"),
    "1 if the current version has expired and was never shown to help.",
)
EVALUATION_SPREAD: Final = Metric(
    "loopwatch_evaluation_spread_points",
    "gauge",
    (*SERVICE, "version", "evaluation"),
    "The standard deviation, in points of 100, between repeated runs of one evaluation set on one version.",
)
LOOP_LATENCY: Final = Metric(
    "loopwatch_loop_latency_seconds",
    "histogram",
    (*SERVICE, "policy"),
    "The time from a signal to the policy change that answers it, for the changes of the last 30 days.",
    (3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 14 * 86400, 30 * 86400),
)
PROPOSALS: Final = Metric(
    "loopwatch_proposals",
    "gauge",
    (*SERVICE, "layer", "need"),
    "What `loopwatch reflect` last proposed, by the likely layer, and by whether a change is `called_for` or "
    "`optional`.",
)
LESSONS: Final = Metric(
    "loopwatch_lessons",
    "gauge",
    (*SERVICE, "scope", "state"),
    "Stored lessons: `active`, `unapproved`, `faded`, `expired` or `overturned`. The service may be a project, and it "
    "and the environment may be `all`.",
)
PASS_RATE: Final = Metric(
    "loopwatch_pass_rate_ratio",
    "gauge",
    SERVICE,
    "The share that passed of the latest 100 or so evaluations, within a day. The forecast starts from it.",
)
PASS_RATE_FLOOR: Final = Metric("loopwatch_pass_rate_floor_ratio", "gauge", SERVICE, "The setting `pass_rate_floor`.")
FORECAST: Final = Metric(
    "loopwatch_forecast_pass_rate_ratio",
    "gauge",
    (*SERVICE, "method"),
    "The pass rate 6 hours ahead, by the `model` or by a plain `trend`.",
)
FORECAST_LOW: Final = Metric(
    "loopwatch_forecast_low_periods",
    "gauge",
    SERVICE,
    "For how many hours running, up to 2, the forecast has been below the floor.",
)
FORECAST_EFFECT: Final = Metric(
    "loopwatch_forecast_effect_ratio",
    "gauge",
    (*SERVICE, "feature"),
    "What each feature adds to the pass rate, or takes from it, to give the forecast.",
)
FORECAST_ERROR: Final = Metric(
    "loopwatch_forecast_error_ratio",
    "gauge",
    (*SERVICE, "method"),
    "The root mean square error in the back-test, of the `model`, the `trend` and `no_change`.",
)
WEEKLY_RATE: Final = Metric(
    "loopwatch_weekly_rate_ratio",
    "gauge",
    (*SERVICE, "figure", "week"),
    "The pass rate and the three health rates, over `this` week (the last 7 days) and the `last`.",
)
WEEKLY_COVERAGE: Final = Metric(
    "loopwatch_weekly_coverage_ratio", "gauge", (*SERVICE, "figure", "week"), "The coverage of those rates."
)
WEEKLY_VERDICT: Final = Metric(
    "loopwatch_weekly_verdict",
    "gauge",
    (*SERVICE, "figure", "verdict"),
    "1 for this week against the last: `better`, `worse`, `no_clear_change` or `too_few_to_tell`.",
)

INCIDENT_OPEN: Final = Metric(
    "loopwatch_incident_open",
    "gauge",
    (
        *(*SERVICE, "tenant", "agent", "kind", "step"),
        *("measure", "value", "summary", "symptoms", "severity", "state", "incident"),
    ),
    "1 for each [incident](incidents.md) that is `open` or `acknowledged`. `symptoms` lists the measures that it "
    "explains, as in `silent,finding:FDB-009`.",
)
INCIDENT_RATE: Final = Metric(
    "loopwatch_incident_rate_ratio",
    "gauge",
    (*SERVICE, "incident", "period"),
    "The measure of each of those incidents `before` it began, if it has a past, and `after`.",
)
INCIDENT_RUNS: Final = Metric(
    "loopwatch_incident_runs", "gauge", (*SERVICE, "incident"), "How many runs each of them has hit."
)
INCIDENT_BEGAN: Final = Metric(
    "loopwatch_incident_began_timestamp_seconds", "gauge", (*SERVICE, "incident"), "When each of them began."
)
INCIDENT_COVERS: Final = Metric(
    "loopwatch_incident_covers",
    "gauge",
    (*SERVICE, "step", "measure", "state"),
    "1 for the cause and the symptoms of each incident that is `open`, `acknowledged`, `muted` or `accepted`. Other "
    "alerts leave them out.",
)

# Replicas that share a store all report the same values, so these aggregate by `max`.
FROM_THE_STORE: Final = (
    INCIDENT_OPEN,
    INCIDENT_RATE,
    INCIDENT_RUNS,
    INCIDENT_BEGAN,
    INCIDENT_COVERS,
    BREAKER_STATE,
    REVIEW_BACKLOG,
    REVIEW_AGE,
    REVIEW_DECISIONS,
    POLICY_CHANGES,
    POLICY_VERSION,
    POLICY_ROLLBACKS,
    POLICY_FLAGGED,
    EVALUATION_SPREAD,
    LOOP_LATENCY,
    PROPOSALS,
    LESSONS,
    PASS_RATE,
    PASS_RATE_FLOOR,
    FORECAST,
    FORECAST_LOW,
    FORECAST_EFFECT,
    FORECAST_ERROR,
    WEEKLY_RATE,
    WEEKLY_COVERAGE,
    WEEKLY_VERDICT,
)

BREAKER_TRANSITIONS: Final = Metric(
    "loopwatch_breaker_transitions_total",
    "counter",
    (*SERVICE, "step", "state"),
    "Changes of a fleet breaker to that state, counted by the replica that made them.",
)

BUILD: Final = Metric("loopwatch_processor_build_info", "gauge", ("version",), "Always 1.")
REQUESTS: Final = Metric(
    "loopwatch_processor_requests_total",
    "counter",
    ("transport", "signal", "result"),
    "OTLP requests: accepted, invalid, too_large, unauthenticated, pushed_back or abandoned (it came too slowly, or "
    "its sender gave up).",
)
SPANS: Final = Metric(
    "loopwatch_processor_spans_total",
    "counter",
    ("result",),
    "Spans: accepted, duplicate, late (after their run had settled) or invalid.",
)
OPEN_CHAINS: Final = Metric("loopwatch_processor_open_chains", "gauge", (), "Traces that are waiting to be judged.")
OPEN_SPANS: Final = Metric("loopwatch_processor_open_spans", "gauge", (), "Spans held for those traces.")
OPEN_SIZE: Final = Metric(
    "loopwatch_processor_open_bytes", "gauge", (), "The estimated memory of those traces, which `open_memory` limits."
)
CLOSED_CHAINS: Final = Metric(
    "loopwatch_processor_closed_chains_total",
    "counter",
    ("cause",),
    "Traces closed: ended, timeout (no root came), evicted (at a limit) or shadow (another "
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
    "Spans and log records sent to the backend: delivered, refused for good, dropped because too many waited, or "
    "skipped because it takes no logs.",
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
LIMIT_HITS: Final = Metric(
    "loopwatch_processor_limit_hits_total",
    "counter",
    ("limit",),
    "Times that something was refused, cut or judged early at that limit.",
)
STORE_UP: Final = Metric(
    "loopwatch_processor_store_up",
    "gauge",
    (),
    "0 while the store cannot be written, or once it has proved damaged, else 1.",
)
STORE_WAITING: Final = Metric(
    "loopwatch_processor_store_waiting_rows", "gauge", (), "Rows that are yet to be written to the store."
)
STORE_SIZE: Final = Metric(
    "loopwatch_processor_store_bytes",
    "gauge",
    (),
    "The size of what the store holds. Replicas that share it aggregate by `max`.",
)
STORE_REMOVED: Final = Metric(
    "loopwatch_processor_store_removed_total",
    "counter",
    ("what", "cause"),
    "Rows that retention removed for their `age` or for the store's `size`. `unreviewed` ones were in the backlog.",
)
JOURNAL_LIMIT: Final = Metric(
    "loopwatch_processor_journal_limit_bytes", "gauge", (), "The size at which the journal pushes senders back."
)
WATCHERS: Final = Metric(
    "loopwatch_processor_watchers", "gauge", ("mode",), "Agent processes that watch the breakers on this replica."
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
    OPEN_SIZE,
    CLOSED_CHAINS,
    JOURNAL_SIZE,
    JOURNAL_LIMIT,
    JOURNAL_LAG,
    FORWARDED,
    FORWARD_RETRIES,
    STORE_UP,
    STORE_WAITING,
    STORE_SIZE,
    STORE_REMOVED,
    WATCHERS,
    LIMIT_HITS,
    OVERFLOWS,
    ERRORS,
)

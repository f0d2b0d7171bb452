"""Writes the reference pages from the catalogues: `make docs`."""

from pathlib import Path

from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.alerts.runbooks import entries
from loopwatch_processor.metrics import catalogue, recorder, series

FOLDER = Path(__file__).parent
_NOTE = "<!-- Written by `make docs`. Edit docs/generate.py or the catalogue. -->"

_METRICS = """# Metrics

{note}

The processor serves these at `/metrics` on its `--web` port, for your own queries and dashboards. The shipped
[alerts and dashboards](alerts.md) already use them. [Concepts](concepts.md) explains the label values.

## About agents

Each also has the labels `service_name` and `environment`, from the resource attributes `service.name` and
`deployment.environment.name`. A label that the spans do not give reads `unknown`.

{agents}

In `loopwatch_signal_responses_total`, `agent` is the addressee. Everywhere else it is the agent whose step it was.

- **Exemplars.** Each counter carries the `trace_id` and `span_id` of its last event. Prometheus keeps them when it
  runs with `--enable-feature=exemplar-storage`.
- **Warm-up.** A new series reads 0 for `--warmup` and then its true total, so that `increase()` sees its first event.
  Keep it longer than two scrape intervals.
- **Caps.** What is beyond a [limit](configuration.md#metrics) on labels or series is counted under `{overflow}`.
- **Expiry.** A series with no event for {expiry:g} hours is removed.
- **Restarts.** Counters start again from 0. After a crash, up to a minute of runs may be counted a second time.

## Health figures

```promql
# Feedback return rate
sum(increase(loopwatch_signals_total{{delivery="delivered"}}[1h]))
/ (
  sum(increase(loopwatch_signals_total{{delivery!~"unknown|quarantined"}}[1h]))
  + (sum(increase(loopwatch_signals_missing_total[1h])) or vector(0))
  - (sum(increase(loopwatch_signals_expected_total[1h])) or vector(0))
)

# Tool success rate; with kind="memory_write", the memory write success rate
sum(increase(loopwatch_steps_total{{kind="tool", outcome!~"failed|paused|blocked"}}[1h]))
/ sum(increase(loopwatch_steps_total{{kind="tool", outcome!~"paused|blocked"}}[1h]))

# Its coverage
sum(increase(loopwatch_steps_total{{kind="tool", outcome!~"unverified|paused|blocked"}}[1h]))
/ sum(increase(loopwatch_steps_total{{kind="tool", outcome!~"paused|blocked"}}[1h]))
```

## From the store

These have `service_name` and `environment` too. Replicas that share a store report the same values, so aggregate them
with `max`.

{stored}

## About the processor

{processor}

On Linux, prometheus-client adds its `process_*` metrics.
"""


def _metric_table(metrics: tuple[catalogue.Metric, ...]) -> str:
    rows = ["| metric | type | labels | meaning |", "|---|---|---|---|"]
    for metric in metrics:
        labels = ", ".join(f"`{label}`" for label in metric.labels if label not in catalogue.SERVICE)
        rows.append(f"| `{metric.name}` | {metric.type} | {labels} | {metric.help} |")
    return "\n".join(rows)


def _findings() -> str:
    lines = [
        f"# Findings\n\n{_NOTE}\n",
        "A finding is one thing that went wrong at one step. To list those of one code, run",
        "`loopwatch findings --code FDB-003`. Those marked `info` are only tags to search by. Where a step has",
        "several findings, the text report shows the root cause, and JSON marks it `root`. If a finding is wrong,",
        "[correct it](wrong-verdicts.md).",
    ]
    for finding in CATALOGUE.values():
        lines.append(f"\n## {finding.code}\n\n**{finding.name.capitalize()}** ({finding.severity}). {finding.meaning}")
        lines.append(f"\n- Likely cause: {finding.cause}")
        lines.append(f"- Check: {finding.check}")
        lines.append(f"- Fix: {finding.fix}")
    return "\n".join(lines) + "\n"


def _runbooks() -> str:
    lines = [
        f"# Runbooks\n\n{_NOTE}\n",
        "One entry for each [alert](alerts.md), which the processor also serves at `/runbooks`. Open the alert's",
        "`incident_url` first: it shows since when, what changed then, and the first bad chain. If it has none,",
        "open its `findings_url`. Findings have [their own entries](findings.md).",
    ]
    for entry in entries().values():
        parts = {"Likely cause": entry.causes, "Check": entry.check, "Fix": entry.fix}
        lines += [f"\n## {entry.name}\n\n{entry.symptom}\n", *(f"- {k}: {text}" for k, text in parts.items() if text)]
        lines += [f"\n```promql\n{entry.query}\n```"] if entry.query else []
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    metrics = _METRICS.format(
        note=_NOTE,
        agents=_metric_table((*catalogue.ABOUT_AGENTS, catalogue.BREAKER_TRANSITIONS)),
        stored=_metric_table(catalogue.FROM_THE_STORE),
        processor=_metric_table(catalogue.ABOUT_THE_PROCESSOR),
        overflow=series.OVERFLOW,
        expiry=recorder.EXPIRE_AFTER / 3600,
    )
    return {"metrics.md": metrics, "findings.md": _findings(), "runbooks.md": _runbooks()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")

"""What a rule is made of, and the pieces of PromQL and of templates that many rules share."""

import json
from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

from loopwatch_processor.alerts.thresholds import Duration
from loopwatch_processor.incidents.triage import NEVER_PAGED

SERVICE: Final = "service_name, environment"

# Parts of an alert's text.
THE_SERVICE: Final = (
    '{{ $labels.service_name }}{{ with $labels.environment }}{{ if ne . "unknown" }} ({{ . }}){{ end }}{{ end }}'
)
THE_STEP: Final = "{{ $labels.step }}"
PERCENT: Final = "{{ $value | humanizePercentage }}"
NUMBER: Final = '{{ $value | printf "%.0f" }}'

PAGE_IN_PRODUCTION: Final = (
    f"{{{{ if match `^{NEVER_PAGED}$` $labels.environment }}}}ticket{{{{ else }}}}page{{{{ end }}}}"
)


class RecordingRule(NamedTuple):
    name: str
    expr: str
    labels: Mapping[str, str] = {}


class Findings(NamedTuple):
    """The findings that an alert links to: its service's, narrowed to its step and agent if it has them."""

    since: Duration
    code: str = ""


class Alert(NamedTuple):
    name: str
    severity: str  # `page`, `ticket` or `info`, or a template that gives one
    expr: str
    summary: str
    hold: Duration | None = None
    findings: Findings | None = None
    page: str = ""  # another path of the processor's page, where one can act
    is_incident: bool = False


class Group(NamedTuple):
    """Prometheus evaluates a group's rules in order, so each sees what the earlier ones have just recorded."""

    name: str
    every: Duration
    rules: list[RecordingRule | Alert]


def one_of(values: Iterable[str]) -> str:
    return quoted("|".join(sorted(values)))


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def commonest(series: str, matchers: str, text: str, *labels: str, of_step: bool = True) -> str:
    """A template that gives `text`, with the labels of the alert's largest share of `series` in place of its `{}`.

    As labels of the alert they would end it and start another whenever the lead changed. Summing over all windows
    gives recent events the most weight.
    """
    own = ("service_name", "environment", "step") if of_step else ("service_name", "environment")
    selector = ", ".join([*(f"{name}=%q" for name in own), *filter(None, [matchers])])
    query = f"topk(1, sum by ({', '.join(labels)}) ({series}{{{selector}}}) > 0)"
    values = " ".join(f"$labels.{name}" for name in own)
    named = text.format(*(f'{{{{ . | first | label "{label}" }}}}' for label in labels))
    return f"{{{{ with printf `{query}` {values} | query }}}}{named}{{{{ end }}}}"

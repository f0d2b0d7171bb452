"""One alert for each open incident, named for what it is about.

To Alertmanager, other labels are another alert, and an incident's change as its cause is found. So a recording rule
keeps the name and the labels that it first had, and changes them only when a ticket becomes a page.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple

from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.alerts.counts import select
from loopwatch_processor.alerts.rules import SERVICE, THE_SERVICE, Alert, Findings, RecordingRule, one_of, quoted
from loopwatch_processor.alerts.thresholds import Duration, Thresholds
from loopwatch_processor.incidents.triage import NEVER_PAGED
from loopwatch_processor.metrics import catalogue

_NAMED: Final = "loopwatch:incident_named:info"
_ALERTING: Final = "loopwatch:incident_alerting:info"
_GAUGE: Final = catalogue.INCIDENT_OPEN.name
_KEPT: Final = f"{SERVICE}, tenant, agent, step, incident, severity"
_STEP: Final = f"{SERVICE}, step"

_BREAKER_OPEN: Final = "LoopwatchBreakerOpen"
_PAGE: Final = 'severity="page"'
_FAILS: Final = 'measure=~"failed|reason"'
_ACTION: Final = f"kind=~{one_of(ACTIONS)}"


class Name(NamedTuple):
    """An alert's name, and the incidents that get it."""

    alert: str
    incidents: str
    code: str = ""  # of the findings that it links to


def rules(thresholds: Thresholds) -> Iterator[RecordingRule | Alert]:
    names = list(_names(thresholds))
    yield RecordingRule(_NAMED, _named(names))
    yield RecordingRule(_ALERTING, _alerting(thresholds.windows.long))
    for alert, code in {name.alert: name.code for name in names}.items():
        yield Alert(
            alert,
            "{{ $labels.severity }}",
            f'group without (alert) ({_ALERTING}{{alert="{alert}"}})',
            _summary(),
            findings=Findings(thresholds.windows.long, code),
            is_incident=True,
        )


def covered(measures: str, lately: Duration | None = None, states: str = "") -> str:
    """The steps that an incident speaks for, so that no other alert tells of them again, or past a mute."""
    steps = select(catalogue.INCIDENT_COVERS.name, f'measure=~"{measures}"', *([states] if states else []))
    return f"on ({_STEP}) " + (f"last_over_time({steps}[{lately}])" if lately else steps)


def _those(*matchers: str) -> str:
    return select(_GAUGE, *matchers)


def _finding(codes: str, *matchers: str) -> str:
    return _those('measure="finding"', f'value=~"{codes}"', *matchers)


def _names(thresholds: Thresholds) -> Iterator[Name]:
    """An incident gets the first name that fits it."""

    def name(alert: str, *selectors: str, code: str = "") -> Name:
        return Name(f"Loopwatch{alert}", " or ".join(selectors), code)

    def delivery(fate: str, code: str) -> tuple[str, str]:
        return _those('measure=~"delivery|withheld"', f'value="{fate}"'), _finding(code)

    if _BREAKER_OPEN not in thresholds.severities:
        yield Name(_BREAKER_OPEN, _behind_a_breaker(thresholds), "FDB-001")
    writes = 'kind="memory_write"', _FAILS
    yield name("MemoryWritesFailing", _those(*writes, _PAGE), _finding("FDB-005", _PAGE), code="FDB-005")
    yield name("MemoryWritesDegraded", _those(*writes), _finding("FDB-005"), code="FDB-005")
    yield name("ToolFailing", _those(_ACTION, _FAILS, _PAGE), code="FDB-001")
    silently = _those(_ACTION, _FAILS, 'symptoms=~"(.*,)?(silent|finding:FDB-003)(,.*)?"')
    yield name("SilentFailuresRising", silently, _those('measure="silent"'), _finding("FDB-003"), code="FDB-003")
    yield name("ToolDegraded", _those(_ACTION, _FAILS), code="FDB-001")
    yield name("ModelFailing", _those('kind="model"', _FAILS), _finding("FDB-019"))
    yield name("RunsFailing", _those('kind=~"|agent"', 'measure=~"failed|reason|run_state"'), _finding("FDB-020"))
    yield name("GuardrailBlocksHigh", _those('measure="blocked"'), _those('measure="withheld"', 'value="quarantined"'))
    yield name("FeedbackReturnLow", _those('measure=~"delivery|withheld"', _PAGE), _finding("FDB-00[678]", _PAGE))
    yield name("MisroutedSignalsRising", *delivery("misrouted", "FDB-006"), code="FDB-006")
    yield name("StrippedSignalsRising", *delivery("stripped", "FDB-008"), code="FDB-008")
    yield name("DroppedSignalsRising", *delivery("dropped", "FDB-007"), code="FDB-007")
    yield name("FeedbackReturnDegraded", _those('measure="delivery"'))
    ignored = _those('measure="response"', 'value="ignored"')
    yield name("IgnoredFailuresRising", ignored, _finding("FDB-009"), code="FDB-009")
    yield name("EmptyResultsHigh", _those('measure="empty"'), code="FDB-002")
    yield name("StuckLoops", _finding("FDB-010"), code="FDB-010")
    yield name("CoverageFalling", _those('measure="unverified"'))
    yield name("FeedbackVolumeLow", _those('measure="missing_signals"'))
    yield name("Incident", _GAUGE)


def _behind_a_breaker(thresholds: Thresholds) -> str:
    """A breaker that has stopped all of a tool's calls for a while makes its incident a page, however few they are."""
    matchers = 'mode="enforce"', 'state=~"open|half_open"', f"environment!~{quoted(NEVER_PAGED)}"
    tripped = select(catalogue.BREAKER_STATE.name, *matchers)
    hold = thresholds.windows.hold
    incidents = _those(_ACTION, 'measure=~"failed|reason|blocked"')
    return (
        f"label_replace({incidents}\n    and on ({_STEP}) {tripped} == 1\n"
        f'    and on ({_STEP}) {tripped} offset {hold} == 1, "severity", "page", "", "")'
    )


def _named(names: list[Name]) -> str:
    """For a moment two replicas may differ about an incident, and then it has two names here."""
    each = (f'label_replace({name.incidents}, "alert", "{name.alert}", "", "")' for name in names)
    first = "\n  or on (instance, incident) ".join(each)
    return f"group by ({_KEPT}, alert) (\n  {first}\n)"


def _alerting(longest: Duration) -> str:
    """The rule reads what it recorded last time. While no processor can say how an incident is, it stays as it was."""
    store_up = catalogue.STORE_UP.name
    unknown = (
        f"last_over_time({_GAUGE}[{longest}])\n"
        f"    and on (job) last_over_time({store_up}[{longest}]) unless on (job) {store_up} == 1"
    )
    choices = (
        f"{_ALERTING}{{{_PAGE}}} and on (incident) {_NAMED}",
        f"{_NAMED}{{{_PAGE}}}",
        f"{_ALERTING} and on (incident) {_NAMED}",
        _NAMED,
        f"{_ALERTING} and on (incident) ({unknown})",
    )
    return "topk by (incident) (1,\n  " + "\n  or on (incident) ".join(choices) + "\n)"


def _summary() -> str:
    """How the incident is now, which its alert's labels may no longer say."""

    def with_its(metric: str, text: str, otherwise: str = "") -> str:
        return f"{{{{ with printf `{metric}` $labels.incident | query }}}}{text}{otherwise}{{{{ end }}}}"

    def rate(period: str, text: str) -> str:
        series = f'{catalogue.INCIDENT_RATE.name}{{incident=%q, period="{period}"}}'
        return with_its(series, text.format("{{ . | first | value | humanizePercentage }}"))

    what = '{{ with first . }}{{ or (label "step" .) (label "agent" .) }}: {{ label "summary" . }}{{ end }}'
    return (
        f"{THE_SERVICE}{{{{ with $labels.tenant }}}}, tenant {{{{ . }}}}{{{{ end }}}}: "
        + with_its(f"{_GAUGE}{{incident=%q}}", what, "{{ else }}{{ or $labels.step $labels.agent }} got worse")
        + rate("after", ", {}")
        + rate("before", " (usually {})")
    )

"""Which alarm explains which, and whether an incident is worth a page."""

import re
from collections.abc import Sequence
from typing import Final, NamedTuple

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import rank
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.nanoseconds import MINUTE
from loopwatch_processor.compare.measures import TYPES, Amounts, Measure, explains
from loopwatch_processor.incidents.alarms import Alarm, Watch
from loopwatch_processor.incidents.model import Urgency
from loopwatch_processor.incidents.monitor import Monitor
from loopwatch_processor.pipeline.observations import EXPECTED_BLOCK

TOGETHER: Final = 5 * MINUTE
# The whole name of an environment with one of these words. Prometheus reads the pattern too.
NEVER_PAGED: Final = (
    f"(?i:(.{{0,200}}[^a-z])?({DRILL}|dev|develop|development|local|localhost|sandbox|preview|nonprod|preprod"
    "|test|tests|testing|ci|qa|uat|stage|staging)([^a-z].{0,200})?)"
)

_CAUSES_FIRST: Final = {name: place for place, name in enumerate(TYPES)}
_ENOUGH_TO_EXPLAIN: Final = 0.5  # a cause has hit at least this share as many runs as its symptom
_ONE_TENANTS: Final = 0.8
_HURTING: Final = frozenset({"failed", "run_state", "empty", "blocked", "withheld", "delivery"})
_SEVERAL_USERS: Final = 3
_MORE_THAN_RETRIES: Final = 12  # runs
_LASTED: Final = 2 * MINUTE


class Harm(NamedTuple):
    """One way to deserve a page."""

    rise: float  # of the rate
    runs_lately: float
    lasted: int


_TO_RUNS: Final = Harm(0.9, 0.5, _LASTED), Harm(0.5, 2.5, _LASTED), Harm(0.1, 20, 10 * MINUTE)
_TO_A_STEP: Final = Harm(0.5, 5, _LASTED), Harm(0.1, 50, 15 * MINUTE)


class ActiveAlarm(NamedTuple):
    """An alarm, with its watch and its monitor."""

    monitor: Monitor
    watch: Watch
    alarm: Alarm

    @property
    def measure(self) -> Measure:
        return self.watch.measure

    @property
    def tenant(self) -> str:
        return self.monitor.subject.tenant

    @property
    def began(self) -> int:
        return self.alarm.excursion.began

    @property
    def rise(self) -> float:
        return self.alarm.excursion.after.rate - self.alarm.excursion.before.rate

    @property
    def is_of_the_whole(self) -> bool:
        return self.measure.place.kind in ("", "agent")

    def excess(self, at: int) -> float:
        """How many more runs it has hit lately than is usual."""
        return self.watch.runs_lately(at) * max(0.0, self.rise) / (self.alarm.excursion.after.rate or 1)


def causes_first(active: ActiveAlarm) -> tuple[float, ...]:
    measure = active.measure
    order = _CAUSES_FIRST[measure.name], rank(measure.value)
    return not measure.place.kind, active.is_of_the_whole, *order, not active.tenant, -active.alarm.excursion.runs


def is_explained(symptom: ActiveAlarm, cause: ActiveAlarm) -> bool:
    """Whether the cause is of a kind to bring the symptom about, and frequent enough."""
    if cause.measure.place[:2] != symptom.measure.place[:2]:
        return False
    at = max(cause.watch.last_hit, symptom.watch.last_hit)
    if cause.tenant and cause.tenant != symptom.tenant:
        # All tenants together get worse when one does.
        return (
            not symptom.tenant and cause.excess(at) >= _ONE_TENANTS * symptom.excess(at) and _may_cause(cause, symptom)
        )
    if symptom.tenant and not cause.tenant and symptom.measure[:3] == cause.measure[:3]:
        return symptom.excess(at) < _ONE_TENANTS * cause.excess(at)
    is_one_tool = bool(cause.measure.place.kind) and cause.measure.place[3:] == symptom.measure.place[3:]
    if is_one_tool and cause.measure[1:3] == symptom.measure[1:3]:  # it breaks for several agents
        return True
    return cause.excess(at) >= _ENOUGH_TO_EXPLAIN * symptom.excess(at) and _may_cause(cause, symptom)


def _may_cause(cause: ActiveAlarm, symptom: ActiveAlarm) -> bool:
    source, target = cause.measure, symptom.measure
    if source.place[3:] == target.place[3:] and (source.place == target.place or source.place.kind):
        return _CAUSES_FIRST[source.name] <= _CAUSES_FIRST[target.name]
    if cause.is_of_the_whole and source.name in ("failed", "run_state") and not symptom.is_of_the_whole:
        return target.name == "skipped"  # the runs end before they come to it
    if source.name == "skipped" and target.name in ("failed", "reason", "run_state") and symptom.is_of_the_whole:
        return False
    return explains(source, target, _counts_of(cause), _counts_of(symptom))


def _counts_of(active: ActiveAlarm) -> Amounts:
    return {} if active.measure.name == "skipped" else active.monitor.since_alarm


def severity_of(alarms: Sequence[ActiveAlarm], rules: Rules, now: int) -> Urgency:
    """Of the incident that these alarms make up."""
    if re.fullmatch(NEVER_PAGED, alarms[0].measure.place.environment):
        return "ticket"
    return "page" if any(_hurts(each, rules, now) for each in alarms) else "ticket"


def _is_meant(active: ActiveAlarm) -> bool:
    """Whether it counts blocks, of which most are by rules that are meant to block."""
    measure, counts = active.measure, active.monitor.since_alarm
    is_of_blocks = measure.name in ("blocked", "withheld") or measure.value in ("dropped", "FDB-007")
    return (
        is_of_blocks and EXPECTED_BLOCK in counts and 2 * counts[EXPECTED_BLOCK].runs > measure.sample(counts).runs_hit
    )


def _hurts(active: ActiveAlarm, rules: Rules, now: int) -> bool:
    measure, lasted = active.measure, active.watch.last_hit - active.began
    if active.alarm.recovery.is_under_way:
        return False
    if rules.for_tool(measure.place.step).critical and not active.is_of_the_whole:
        return lasted >= _LASTED
    if _is_meant(active):
        return False
    is_one_users = 0 < active.watch.conversations_hit() < _SEVERAL_USERS
    if is_one_users and not active.is_of_the_whole and active.alarm.excursion.runs < _MORE_THAN_RETRIES:
        return False
    is_error = measure.name == "finding" and finding_type(measure.value).severity == "error"
    lately = active.watch.runs_lately(now)
    return (is_error or measure.name in _HURTING) and any(
        active.rise >= harm.rise and lately >= harm.runs_lately and lasted >= harm.lasted
        for harm in (_TO_RUNS if active.is_of_the_whole else _TO_A_STEP)
    )

"""An incident, with its evidence and its history. Times are nanoseconds since 1970."""

from typing import Final, Literal, get_args

from msgspec import Struct

from loopwatch_processor.compare.rates import Share
from loopwatch_processor.compare.sequential import Point

IncidentState = Literal["open", "acknowledged", "muted", "resolved"]
Urgency = Literal["page", "ticket"]
HistoryEvent = Literal["opened", "reopened", "escalated", "acknowledged", "muted", "unmuted", "resolved", "accepted"]

ID_DIGITS: Final = 12
STATES: Final[tuple[IncidentState, ...]] = get_args(IncidentState)
_HISTORY_KEPT: Final = 50


class HistoryEntry(Struct, frozen=True):
    """One line of an incident's history. `who` is empty where the processor acted."""

    at: int
    event: HistoryEvent
    who: str = ""
    why: str = ""


class Coincidence(Struct, frozen=True):
    """A version, a model or a policy that was new when the incident began."""

    what: str
    before: str
    after: str
    at: int


class Symptom(Struct, frozen=True):
    """Another measure that got worse, and that the incident explains."""

    agent: str
    kind: str
    step: str
    measure: str
    value: str
    summary: str
    before: Share
    after: Share


class Incident(Struct, kw_only=True):
    """One change for the worse. It is stored by its fields' names, so a new field needs a default."""

    id: str
    service: str
    environment: str
    tenant: str = ""
    agent: str = ""
    kind: str = ""  # this and the step are empty for the runs of an agent
    step: str = ""
    measure: str = ""
    value: str = ""  # which one, where the measure has several, such as a finding's code
    summary: str = ""  # what is counted, in the words of `diff`
    severity: Urgency = "ticket"

    began: int = 0  # by span time, as is `last_seen`
    last_seen: int = 0
    opened: int = 0
    resolved: int | None = None
    acknowledged: bool = False
    muted_until: int | None = None
    accepted: bool = False  # as the new normal

    before: Share = Share(0, 0)  # in distinct runs
    after: Share = Share(0, 0)
    usual_limit: float = 0.0  # the top of the usual band
    series: list[Point] = []  # its measure, from some hours before it began
    runs: int = 0
    conversations: int = 0  # an estimate, once they are many
    first_trace_id: str = ""
    caught: str = ""  # an exception that the step swallowed, and its place
    changed: list[Coincidence] = []
    symptoms: list[Symptom] = []

    history: list[HistoryEntry] = []
    revision: int = 0  # how many entries its history has ever had

    @property
    def state(self) -> IncidentState:
        if self.resolved is not None:
            return "resolved"
        return "muted" if self.muted_until else "acknowledged" if self.acknowledged else "open"

    @property
    def steps(self) -> set[str]:
        """Its own, and those of its symptoms."""
        return {self.step, *(symptom.step for symptom in self.symptoms)}

    def record(self, entry: HistoryEntry) -> None:
        self.history = [*self.history, entry][-_HISTORY_KEPT:]
        self.revision += 1


def by_urgency(incident: Incident) -> tuple[int, bool, int]:
    """The sort key of every list: what needs a person comes first, and then the latest."""
    is_live = incident.resolved is None
    return (
        STATES.index(incident.state),
        is_live and incident.severity != "page",
        -(incident.resolved or incident.opened),
    )

"""What is marked on every graph about agents: incidents, and changes of version."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from grafana.panels import DATA_SOURCE, OF_SERVICE
from grafana.queries import OF_SERVICE as CHOSEN_SERVICES
from grafana.queries import total
from loopwatch_processor.metrics.catalogue import INCIDENT_OPEN, RUNS, SERVICE


def about_services() -> list[AnnotationQuery]:
    return [_incidents(), _versions()]


def _incidents() -> AnnotationQuery:
    labels = *SERVICE, "agent", "step", "summary", "severity", "incident"
    query = total(f"{INCIDENT_OPEN.name}{{{CHOSEN_SERVICES}}}", labels, "max")
    marks = _marks("Incidents", "red", query).title_format("{{agent}} {{step}}: {{summary}}")
    return marks.text_format(f"Incident {{{{incident}}}} of {OF_SERVICE}").tag_keys("severity")


def _versions() -> AnnotationQuery:
    """A version that runs now, and did not in the hour before, so that a rollback shows too."""

    def ran(window: str, offset: str = "") -> str:
        runs = f"increase({RUNS.name}{{{CHOSEN_SERVICES}}}[{window}]{offset})"
        return f"{total(runs, (*SERVICE, 'version'))} > 0"

    service = f"on ({', '.join(SERVICE)})"
    before = f"({ran('1h', ' offset 5m')} or {service} {ran('1d', ' offset 5m')})"  # a quiet service needs the day
    query = f"({ran('5m')} unless {before}) and {service} {before}"
    return _marks("Version changes", "blue", query).title_format("Version {{version}}").text_format(OF_SERVICE)


def _marks(name: str, colour: str, query: str) -> AnnotationQuery:
    marks = AnnotationQuery().name(name).datasource(DATA_SOURCE).enable(True).icon_color(colour).expr(query).step("1m")
    # The SDK insists on a placement, and the only one there is tucks the switch away in a menu.
    marks.build().placement = None  # type: ignore[assignment]
    return marks

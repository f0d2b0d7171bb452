"""Links to the processor's page, whose address is the variable `page`."""

from collections.abc import Iterable
from typing import Final

from grafana_foundation_sdk.builders.dashboard import DashboardLink
from grafana_foundation_sdk.models.dashboard import DashboardLinkType

IN_TABLE: Final = "__data.fields"
IN_GRAPH: Final = "__field.labels"

_PARAMETERS: Final = {
    "service_name": "service",
    "environment": "environment",
    "step": "tool",
    "agent": "agent",
    "code": "code",
}


def to_page(title: str, path: str) -> DashboardLink:
    return _link(title, DashboardLinkType.LINK).icon("external link").url("${page:raw}" + path).target_blank(True)


def to_dashboards(tag: str) -> DashboardLink:
    menu = _link("Dashboards", DashboardLinkType.DASHBOARDS).tags([tag]).as_dropdown(True)
    return menu.include_vars(True).keep_time(True)


def to_findings(labels: Iterable[str] = (), source: str = IN_TABLE, code: str = "") -> DashboardLink:
    """Narrowed to the labels of the row or the series that was clicked."""
    known = (label for label in labels if label in _PARAMETERS)
    fields = [f"{_PARAMETERS[label]}=${{{source}.{label}:percentencode}}" for label in known]
    fields += [f"code={code}"] if code else []
    return to_page("Findings", "/findings?" + "&".join([*fields, "since=${__from:date:iso}", "until=${__to:date:iso}"]))


def to_incident() -> DashboardLink:
    return to_page("Incident", f"/incidents/${{{IN_TABLE}.incident:percentencode}}")


def _link(title: str, kind: DashboardLinkType) -> DashboardLink:
    link = DashboardLink(title).type(kind)
    # The SDK insists on a placement, and the only one there is tucks the link away in a menu.
    link.build().placement = None  # type: ignore[assignment]
    return link

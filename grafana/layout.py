"""Turns a description of a dashboard into Grafana's model, and gives each panel its place."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Final, NamedTuple

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.models import dashboard as model

from grafana import annotations, links, variables
from grafana.panels import Panel

_TAG: Final = "loopwatch"
_WIDTH: Final = 24

Line = Sequence[Panel]  # side by side, in equal widths


class Board(NamedTuple):
    name: str  # of its file, and in its uid, which users' links depend on
    title: str
    about: str
    variables: Sequence[variables.Variable]
    sections: Mapping[str, Sequence[Line]]


def build(board: Board, page: str) -> model.Dashboard:
    dashboard = Dashboard(f"loopwatch / {board.title}").uid(f"{_TAG}-{board.name}").description(board.about)
    dashboard.tags([_TAG]).time("now-1h", "now").refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    dashboard.variables([variables.data_source(), *board.variables, variables.page(page)])
    dashboard.links([links.to_dashboards(_TAG), links.to_findings(), links.to_page("Review", "/review")])
    is_about_services = any(variable.build().name == "service" for variable in board.variables)
    dashboard.annotations([*annotations.about_services()] if is_about_services else [])
    ids = count(1)
    for heading, lines in board.sections.items():
        dashboard.with_row(Row(heading).id(next(ids)))
        for line in lines:
            assert _WIDTH % len(line) == 0, f"{heading}: {len(line)} panels do not fill a line"
            places = [panel.build().grid_pos or model.GridPos() for panel in line]
            for panel in line:
                built = panel.build()
                built.id_val = next(ids)
                built.grid_pos = model.GridPos(h=max(place.h for place in places), w=_WIDTH // len(line))
                dashboard.with_panel(panel)
    return dashboard.build()

"""The kinds of panel. Each takes a title and a description, then its queries."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Final, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from grafana.queries import FigureQuery, Labels
from grafana.styles import COLOURS, COUNT, COVERAGE, GREY, NEUTRAL, SHARE, Scale

Panel = Builder[model.Panel]
Queries = Mapping[str, str]  # each legend, and its PromQL
_Kind = TypeVar("_Kind", timeseries.Panel, stat.Panel, tables.Panel, bargauge.Panel, statetimeline.Panel)

DATA_SOURCE: Final = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
OF_SERVICE: Final = "{{service_name}} ({{environment}})"

_NO_DATA: Final = "no data"
_HEADINGS: Final = {"service_name": "service", "feedback_to": "had to hear", "heard_by": "heard by", "summary": "what"}


class Column(NamedTuple):
    heading: str
    query: str
    scale: Scale = COUNT


def number(title: str, about: str, queries: Queries, scale: Scale = COUNT, basis: Column | None = None) -> stat.Panel:
    """`basis` is what it rests on. The queries are instant, as the last point of a range may be long out of date."""
    panel = _start(stat.Panel(), title, about, scale).height(5).no_value(_NO_DATA)
    if basis:
        panel.override_by_query(ascii_uppercase[len(queries)], _properties(basis.scale))
        panel.text_mode(options.BigValueTextMode.VALUE_AND_NAME)  # or a coverage with no rate would pass for the rate
        queries = {**queries, basis.heading: basis.query}
    panel.targets([each.instant() for each in _targets(queries)])
    # Without this, "no data" takes the colour of the lowest threshold.
    absent = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult(_NO_DATA, GREY)
    )
    panel.mappings([model.SpecialValueMap(absent)]).graph_mode(options.BigValueGraphMode.NONE)
    return panel.reduce_options(_last_value())


def graph(title: str, about: str, queries: Queries, scale: Scale, exemplars: bool = False) -> timeseries.Panel:
    panel = _start(timeseries.Panel(), title, about, scale).legend(_legend()).min(0)
    panel.targets([each.range().exemplar(exemplars) for each in _targets(queries)])
    panel.color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    if scale.steps:
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED))
    return panel


def stack(
    title: str, about: str, label: str, query: str, scale: Scale, words: Sequence[str] = (), exemplars: bool = False
) -> timeseries.Panel:
    """The parts of a whole. `words` are the label's values, if they are a closed set."""
    panel = graph(title, about, {legend(label): query}, scale, exemplars).fill_opacity(40)
    for word in words:
        if word in COLOURS:
            panel.override_by_name(word, [_colour(COLOURS[word])])
    return panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))


def rate_graph(title: str, about: str, name: str, figure: FigureQuery, scale: Scale) -> timeseries.Panel:
    queries = {name: figure.rate, f"{name} coverage": figure.coverage}
    panel = graph(title, f"{about} The dotted line is its coverage.", queries, scale).line_width(2)
    dotted = model.DynamicConfigValue("custom.lineStyle", {"fill": "dot", "dash": [0, 10]})
    return panel.override_by_query("B", [dotted])


def bars(title: str, about: str, queries: Queries) -> bargauge.Panel:
    """Counts, in the order given."""
    panel = _start(bargauge.Panel(), title, about, COUNT._replace(base="blue")).min(0).no_value(_NO_DATA)
    panel.targets([each.instant() for each in _targets(queries)]).reduce_options(_last_value())
    return panel.orientation(options.VizOrientation.HORIZONTAL).display_mode(options.BarGaugeDisplayMode.BASIC)


def timeline(title: str, about: str, name: str, query: str, states: Sequence[str]) -> statetimeline.Panel:
    """The query's value is a place in `states`, counted from 1."""
    results = {str(at): model.ValueMappingResult(state, COLOURS[state], index=at) for at, state in enumerate(states, 1)}
    panel = _start(statetimeline.Panel(), title, about, COUNT).mappings([model.ValueMap(results)])
    panel.targets([each.range() for each in _targets({name: query})]).legend(_legend()).merge_values(True)
    # Under thresholds, this panel would merge all states that fall in one band.
    return panel.color_scheme(FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(NEUTRAL))


def table(
    title: str,
    about: str,
    by: Labels,
    *columns: Column,
    link: DashboardLink | None = None,
    rising: bool = False,
    empty: str = _NO_DATA,
) -> tables.Panel:
    """A row for each set of the labels, in the order of the first column. Every query must have just those labels."""
    panel = _start(tables.Panel(), title, about, COUNT).height(9).filterable(True)
    panel.cell_options(options.TableAutoCellOptions()).no_value(empty)
    queries = {column.heading: column.query for column in columns}
    # In a rising order Grafana puts the rows with no value first. So they fall, by a column that is then left out.
    rank = f"Value #{ascii_uppercase[len(columns)]}" if rising and columns[0].scale.unit == SHARE.unit else ""
    targets = _targets(queries | ({"rank": f"2 - ({columns[0].query})"} if rank else {}))
    panel.targets([each.instant().format(PromQueryFormat.TABLE) for each in targets])
    # Grafana calls the value of a single result "Value", and those of several "Value #A" and so on.
    values = {"Value": columns[0].heading}
    values |= {f"Value #{ascii_uppercase[at]}": column.heading for at, column in enumerate(columns)}
    arrangement = {
        "excludeByName": {"Time": True} | ({rank: True} if rank else {}),
        "indexByName": {name: at for at, name in enumerate([*by, *values])},
        "renameByName": values,
    }
    panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    if rank:
        falling = {"sort": [{"field": rank, "desc": True}]}
        panel.with_transformation(model.DataTransformerConfig("sortBy", options=falling))
    else:
        panel.sort_by([common.TableSortByFieldState().display_name(columns[0].heading).desc(not rising)])
    panel.with_transformation(model.DataTransformerConfig("organize", options=arrangement))
    for column in columns:
        cell = [model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"})] if column.scale.steps else []
        absent = model.DynamicConfigValue("noValue", "0" if column.scale == COUNT else _NO_DATA)
        panel.override_by_name(column.heading, [*_properties(column.scale), *cell, absent])
    # Or a version 1.10 would read 1, and a label that a row lacks would read as the empty table does.
    as_text = model.DynamicConfigValue("unit", "string"), model.DynamicConfigValue("noValue", "-")
    for label in by:
        heading = [model.DynamicConfigValue("displayName", _HEADINGS[label])] if label in _HEADINGS else []
        links = [model.DynamicConfigValue("links", [link.build()])] if link and label == by[-1] else []
        panel.override_by_name(label, [*as_text, *links, *heading])
    return panel


def rate_columns(heading: str, figure: FigureQuery, scale: Scale) -> tuple[Column, Column]:
    return Column(heading, figure.rate, scale), Column("coverage", figure.coverage, COVERAGE)


def legend(*labels: str) -> str:
    return " / ".join("{{" + label + "}}" for label in labels)


def _start(panel: _Kind, title: str, about: str, scale: Scale) -> _Kind:
    panel.title(title).description(about).datasource(DATA_SOURCE).height(8)
    panel.unit(scale.unit).thresholds(scale.thresholds())
    panel.color_scheme(FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
    if scale.decimals is not None:
        panel.decimals(scale.decimals)
    return panel.min(0).max(1) if scale.unit == SHARE.unit else panel


def _targets(queries: Queries) -> list[prometheus.Dataquery]:
    def target(letter: str, name: str) -> prometheus.Dataquery:
        query = prometheus.Dataquery().ref_id(letter).expr(queries[name]).legend_format(name)
        return query.datasource(DATA_SOURCE).editor_mode(QueryEditorMode.CODE)

    return list(map(target, ascii_uppercase, queries))


def _properties(scale: Scale) -> list[model.DynamicConfigValue]:
    values = {"unit": scale.unit, "decimals": scale.decimals, "thresholds": scale.thresholds().build()}
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def _colour(colour: str) -> model.DynamicConfigValue:
    return model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})


def _legend() -> common.VizLegendOptions:
    shown = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    return shown.placement(options.LegendPlacement.BOTTOM)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().values(False).calcs(["lastNotNull"])

"""The drop-downs at the top of a dashboard."""

from grafana_foundation_sdk.builders.dashboard import (
    DatasourceVariable,
    IntervalVariable,
    QueryVariable,
    TextBoxVariable,
)
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import (
    VariableModel,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from grafana.panels import DATA_SOURCE
from grafana.queries import OF_SERVICE
from loopwatch_core.vocabulary import ACTIONS, DRILL
from loopwatch_processor.metrics.catalogue import BUILD, STEPS

Variable = Builder[VariableModel]


def data_source() -> Variable:
    return DatasourceVariable("datasource").label("Data source").type("prometheus")


def page(url: str) -> Variable:
    box = TextBoxVariable("page").label("Page").description("Where you reach the processor's page. Links go there.")
    return box.default_value(url).current(VariableOption(text=url, value=url))


def about_services() -> list[Variable]:
    environment = _values("environment", "environment", f'{STEPS.name}{{service_name=~"$service"}}')
    environment.description(f"All leaves out `{DRILL}`, which shows only when chosen.").all_value(_anything_but(DRILL))
    return [_values("service", "service_name", STEPS.name), environment]


def about_agents() -> list[Variable]:
    return [*about_services(), _values("agent", "agent", f"{STEPS.name}{{{OF_SERVICE}}}")]


def about_replicas() -> list[Variable]:
    # With no catch-all, since `up` and the process metrics belong to every other job as well.
    job = _values("job", "job", BUILD.name).all_value("")
    return [job, _values("instance", "instance", 'up{job=~"$job"}')]


def tool() -> Variable:
    kinds = "|".join(sorted(ACTIONS))
    return _values("tool", "step", f'{STEPS.name}{{{OF_SERVICE}, agent=~"$agent", kind=~"{kinds}"}}')


def version() -> Variable:
    return _values("version", "version", f"{STEPS.name}{{{OF_SERVICE}}}")


def window() -> Variable:
    """A few thousand calls a day leave most minutes empty, so a share needs a longer window than a graph's step."""
    choices = IntervalVariable("window").label("Window").description("What each point of a share's graph rests on.")
    return choices.values("2m,5m,15m,1h,6h,1d").current(VariableOption(text="15m", value="15m"))


def _values(name: str, label: str, selector: str) -> QueryVariable:
    query = f"label_values({selector}, {label})"
    variable = QueryVariable(name).label(name.capitalize()).datasource(DATA_SOURCE).query(query).definition(query)
    variable.multi(True).include_all(True).all_value(".*").current(VariableOption(text=["All"], value=["$__all"]))
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).sort(VariableSort.ALPHABETICAL_ASC)


def _anything_but(word: str) -> str:
    """Prometheus's patterns have no look-ahead: so anything shorter, longer, or different in one place."""
    different = (f"{word[:at]}[^{letter}].*" for at, letter in enumerate(word))
    return "|".join([*(word[:at] for at in range(1, len(word))), *different, f"{word}.+"])

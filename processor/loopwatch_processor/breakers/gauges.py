"""The breakers' states as series. A tool has one state however many keys it has: the gravest of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import itemgetter
from typing import Final

from loopwatch_core.fleet.names import STATES, BreakerId, State
from loopwatch_core.fleet.states import Breaker
from loopwatch_processor.breakers.board import Subscriber
from loopwatch_processor.metrics.catalogue import BREAKER_STATE
from loopwatch_processor.metrics.series import Family, Labels

_GRAVEST_FIRST: Final[tuple[State, ...]] = ("forced_open", "open", "half_open", "disabled", "closed")


def state_series(
    breakers: Mapping[BreakerId, Breaker],
    called: Iterable[BreakerId],
    agents: Counter[Subscriber],
    max_label_values: int,
) -> dict[Labels, float]:
    # One more than the cap fills the overflow's series.
    states: dict[BreakerId, State] = dict.fromkeys(_first_of_each_service(called, max_label_values + 1), "closed")
    for name, breaker in breakers.items():
        tool = name.whole_tool
        states[tool] = min(states.get(tool, "closed"), breaker.state, key=_GRAVEST_FIRST.index)
    states |= {name: "disabled" for name, breaker in breakers.items() if breaker.state == "disabled" and not name.key}
    # The family caps the labels. What is not closed comes first, so it is the last to overflow.
    family = Family(BREAKER_STATE, max_label_values)
    for tool, state in sorted(states.items(), key=lambda item: (_GRAVEST_FIRST.index(item[1]), item[0])):
        is_enforced = any(tool[:2] in agent.services and agent.enforces(tool.tool) for agent in agents)
        for each in STATES:
            series = family.find((*tool[:3], "enforce" if is_enforced else "observe", each), 0.0)
            series.total = max(series.total, each == state)
    return {labels: float(series.total) for labels, series in family.series.items()}


def _first_of_each_service(called: Iterable[BreakerId], most: int) -> Iterator[BreakerId]:
    """Tools with ids in their names come in tens of thousands, and a scrape must not weigh each."""
    tools = sorted({name.whole_tool if name.key else name for name in called})
    for _, its_tools in groupby(tools, itemgetter(0, 1)):
        yield from islice(its_tools, most)

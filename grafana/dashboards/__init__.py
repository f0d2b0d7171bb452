"""One module for each dashboard. Its sections are lists of lines of panels, whose ids and positions are computed.

The tests pick up a new panel, and fail unless it returns data: add what it needs to tests/deploy/dashboard_traffic.py.
"""

from collections.abc import Callable
from typing import Final

from grafana.dashboards import breakers, health, learning, processor, routing, tools, versions
from grafana.layout import Board
from loopwatch_processor.alerts.thresholds import Thresholds

ALL: Final[tuple[Callable[[Thresholds], Board], ...]] = (
    health.board,
    tools.board,
    routing.board,
    breakers.board,
    versions.board,
    learning.board,
    processor.board,
)

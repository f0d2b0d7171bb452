"""The pytest plug-in. Every pytest run loads it, so it has no hook and no option, and imports nothing until used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from loopwatch_processor.tools.drill.fixture import Drill


@pytest.fixture
def loopwatch_drill() -> "type[Drill]":
    """Injects a fault into an agent, and fails the test unless the agent deals with it.

    `with loopwatch_drill("tool-error", target="search"): agent.invoke(...)`, or `loopwatch_drill(...).run(command)`.
    """
    from loopwatch_processor.tools.drill.fixture import Drill

    return Drill

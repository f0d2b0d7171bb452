"""The two ways in which CrewAI's models ask for a tool: natively, and as "Action:" lines in their text."""

import re
import sys
from typing import Any, NamedTuple

from loopwatch.frameworks._common import loaded

OBSERVATION = "\nObservation:"
FINAL_ANSWER = "Final Answer:"
_ACTION = re.compile(r"Action[ \d]{0,8}:(.{1,200}?)Action[ \d]{0,8}Input[ \d]{0,8}:", re.DOTALL)


class Asked(NamedTuple):
    call_id: str
    name: str
    arguments: object


def tool_name(name: str) -> str:
    """As the model knows it."""
    return str(loaded("crewai.utilities.string_utils").sanitize_tool_name(name))


def native_call(tool_call: Any) -> Asked | None:
    """CrewAI's own reader knows every provider's shape, and makes up the ids that some leave out."""
    utilities = sys.modules.get("crewai.utilities.agent_utils")
    found = utilities.extract_tool_call_info(tool_call) if utilities else None
    return Asked(*found) if found and found[1] else None


def text_call(text: str) -> Asked | None:
    """Text has no call ids. A turn holds one call, so the tool's name will do for one."""
    action = _ACTION.search(text)
    if action is None:
        return None
    name = tool_name(action[1].strip(" \n*"))
    return Asked(f"action:{name}", name, text[action.end() :].partition(OBSERVATION)[0].strip())

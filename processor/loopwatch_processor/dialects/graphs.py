"""Finds the agents among the spans of a framework's own machinery."""

import re
from functools import lru_cache

from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.dialects import values
from loopwatch_processor.dialects.layout import Layout
from loopwatch_processor.dialects.values import Attributes
from loopwatch_processor.record import Record

_PREBUILT_NODES = frozenset(
    {"agent", "model", "tools", "pre_model_hook", "post_model_hook", "generate_structured_response", "__start__"}
)
_NODE = re.compile(rb'"langgraph_node": ?"([^"]{1,200})"')
_AGENT = re.compile(rb'"lc_agent_name": ?"([^"]{1,200})"')
_LLAMAINDEX_AGENT = re.compile(rb"""current_agent_name"?(?:=|: ?)["']([^"']{1,200})["']""")
NAMING_PREFIXES = ("invoke_agent ", "Agent run: ", "agent_run ")
_AROUND_THE_NAME = re.compile(
    r"^(?:invoke_agent|invoke_workflow|execute_task|agent_run|Agent run:) +\[?|(?:\]|\.(?:agent|workflow|task|run))$"
)
_SCANNED = 16 * 1024


def read_agent(record: Record, attributes: Attributes, layout: Layout) -> None:
    """An agent that no attribute names may be only a wrapper around the real ones."""
    if record.agent == UNKNOWN and layout.agent_title:
        record.agent = values.label(attributes[layout.agent_title]) or UNKNOWN
    if record.agent == UNKNOWN and record.name.startswith(NAMING_PREFIXES):
        record.agent = _bare(record.name)
    if record.agent == UNKNOWN or layout.node:
        read_chain(record, attributes, layout)
    else:
        record.name = record.agent


def read_workflow(record: Record, attributes: Attributes, layout: Layout) -> None:
    read_chain(record, attributes, layout)
    if layout.workflow and record.role == "workflow":
        record.name = values.label(attributes[layout.workflow]) or record.name


def read_chain(record: Record, attributes: Attributes, layout: Layout) -> None:
    record.name = name = _bare(record.name)
    node = values.label(attributes[layout.node]) if layout.node else ""
    if layout.metadata:
        metadata = attributes[layout.metadata]
        node = node or _find(_NODE, metadata)
        if record.agent == UNKNOWN:
            record.agent = _find(_AGENT, metadata) or UNKNOWN
    elif record.agent == UNKNOWN and layout.other_output and "llama" in record.origin.scope:
        record.agent = _find(_LLAMAINDEX_AGENT, attributes[layout.other_output]) or UNKNOWN
    if name == record.agent:
        record.role = "step"
    elif name == node and record.agent == UNKNOWN and name not in _PREBUILT_NODES and "." not in name:
        record.role, record.node, record.agent = "step", True, name
    else:
        record.role = "plain" if node else "workflow"


@lru_cache(maxsize=1024)
def _bare(name: str) -> str:
    return _AROUND_THE_NAME.sub("", name) or UNKNOWN


def _find(pattern: re.Pattern[bytes], raw: bytes) -> str:
    found = pattern.search(raw, 0, _SCANNED)
    return found[1].decode("utf-8", "replace") if found else ""

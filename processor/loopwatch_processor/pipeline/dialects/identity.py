"""What a span is and what it is called. That rests on values that recur, so it is worked out once for each set."""

import re
from functools import lru_cache

from msgspec import Struct

from loopwatch_core.outcome.tool_names import handoff_target
from loopwatch_core.outcome.verdicts import OK
from loopwatch_core.text.names import masked_name, tool_name
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Layout, Meaning
from loopwatch_processor.pipeline.dialects.stated import Stated, read_recurring
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_processor.pipeline.record import Record

_PREBUILT_NODES = frozenset(
    "agent model model_request tools pre_model_hook post_model_hook generate_structured_response __start__".split()
)
_READS = re.compile(r"read|load|search|get|recall|retriev|query|list|fetch", re.IGNORECASE)
_NODE = re.compile(rb'"langgraph_node": ?"([^"]{1,200})"')
_AGENT = re.compile(rb'"lc_agent_name": ?"([^"]{1,200})"')
_LLAMAINDEX_AGENT = re.compile(rb"""current_agent_name"?(?:=|: ?)["']([^"']{1,200})["']""")
# OpenLLMetry for Node names a graph after its class. An agent signs its messages.
_AUTHOR = re.compile(rb'"AIMessage"\],"kwargs":\{(?:"id":"[^"]{0,200}",)?"name":"([^"]{1,200})"')
NAMING_PREFIXES = ("invoke_agent ", "Agent run: ", "agent_run ")
_AROUND_THE_NAME = re.compile(
    r"^(?:invoke_agent|invoke_workflow|workflow|execute_task|agent_run|Agent run:) +\[?"
    r"|(?:\]|\.(?:agent|workflow|task|run))$"
)
_SCANNED = 16 * 1024


def read_agent(record: Record, attributes: Attributes, layout: Layout) -> None:
    """An agent that no attribute names may be only a wrapper around the real ones."""
    if record.agent == UNKNOWN and layout.agent_title:
        record.agent = masked_name(values.label(attributes[layout.agent_title])) or UNKNOWN
    if record.agent == UNKNOWN and record.name.startswith(NAMING_PREFIXES):
        record.agent = _bare(record.name)
    if record.agent == UNKNOWN and "mlflow.spanType" in layout.places and "." not in record.name:
        record.agent = record.name  # MLflow names a wrapper after its method
    if record.origin.scope == "openlit.instrumentation.langgraph":  # to which each node is an agent
        record.name, record.agent = record.agent, UNKNOWN
        _read_node(record, record.name)
    elif record.agent == UNKNOWN or layout.node:
        read_chain(record, attributes, layout)
    else:
        record.name = record.agent


def read_workflow(record: Record, attributes: Attributes, layout: Layout) -> None:
    read_chain(record, attributes, layout)
    if layout.workflow and record.role == "workflow":
        record.name = masked_name(values.label(attributes[layout.workflow])) or record.name


def read_chain(record: Record, attributes: Attributes, layout: Layout) -> None:
    record.name = _bare(record.name)
    node = values.label(attributes[layout.node]) if layout.node else ""
    if layout.metadata:
        metadata = attributes[layout.metadata]
        node = node or _find(_NODE, metadata)
        if record.agent == UNKNOWN:
            record.agent = _find(_AGENT, metadata) or UNKNOWN
    elif record.agent == UNKNOWN and layout.other_output and "llama" in record.origin.scope:
        record.agent = _find(_LLAMAINDEX_AGENT, attributes[layout.other_output]) or UNKNOWN
    elif record.agent == UNKNOWN and record.name == "CompiledStateGraph" and layout.other_output:
        authors = set(_AUTHOR.findall(attributes[layout.other_output][-_SCANNED:]))
        record.name = masked_name(authors.pop().decode("utf-8", "replace")) if len(authors) == 1 else record.name
    _read_node(record, node)


def _read_node(record: Record, node: str) -> None:
    """`node` is the graph's node that the span is, or lies in."""
    name = record.name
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
    return masked_name(found[1].decode("utf-8", "replace")) if found else ""


_AROUND_A_TOOLS_NAME = re.compile(
    r"^(?:execute_tool|(?:MCP send )?tools/call|running tool:?|Function:|Tool:|retrieval) +|\.(?:tool|run|task)$"
)


class Identity(Struct, frozen=True, gc=False):
    meaning: Meaning
    blank: Record  # to be copied and filled in
    version: str
    is_release: bool  # the version yields to the service's
    stated: Stated | None


def identify(span_name: bytes, attributes: Attributes, layout: Layout) -> Identity:
    """It may read only the values that `layout.identifying` fetches."""

    def field(place: int) -> str:
        return values.label(attributes[place]) if place else ""

    name = values.span_name(span_name)
    if "{name" in name and layout.template_name:  # Logfire names a span with the template of its message
        name = name.partition("{name")[0] + field(layout.template_name)
    meaning = _meaning(name, attributes, layout)
    blank = Record(
        b"", "agent", name, 0, 0, agent=field(layout.agent) or UNKNOWN, feedback_to=field(layout.feedback_to)
    )
    if meaning == "plain":
        blank.role = "plain"
    elif meaning in ("agent", "workflow", "chain", "model"):
        if layout.output or layout.flat_output or layout.other_output:
            blank.verdict = OK
        if meaning == "model":
            blank.kind, blank.name = "model", field(layout.model) or name
            blank.flaw = "attribute_limit" if layout.has_dropped else ""
    else:
        blank.kind = meaning if meaning != "memory" else "memory_read" if _READS.search(name) else "memory_write"
        blank.name = field(layout.tool) or _AROUND_A_TOOLS_NAME.sub("", field(layout.entity) or name) or UNKNOWN
        if meaning == "tool":
            blank.name = tool_name(blank.name)
            _refine_tool(blank, layout)
    if meaning != "plain":
        blank.agent = masked_name(blank.agent)
        blank.name = masked_name(blank.name)
    stated = read_recurring(attributes, layout) if layout.has_ours else None
    return Identity(meaning, blank, field(layout.version or layout.release), not layout.version, stated)


def _meaning(name: str, attributes: Attributes, layout: Layout) -> Meaning:
    found: Meaning = "plain"
    for place, table in layout.kind_places:
        meaning = table.get(values.label(attributes[place]))
        if meaning == "model" and "._" in name and not (layout.input or layout.flat_input):
            return "plain"  # a private helper of the model's client, which some emitters mark as a call
        if meaning == "chain":
            found = meaning
        elif meaning is not None:
            return meaning
    if layout.tool and (layout.result or layout.arguments or layout.call_id or found == "chain"):
        return "tool"
    return found if layout.kind_places else _meaning_of_unmarked(name, layout)


def _meaning_of_unmarked(name: str, layout: Layout) -> Meaning:
    if layout.tool or name.startswith(("execute_tool ", "tools/call ", "Function: ")):
        return "tool"
    if layout.model and (layout.input or layout.flat_input or layout.other_input):
        return "model"
    if name.startswith("invoke_workflow "):
        return "workflow"
    return "agent" if name.startswith((*NAMING_PREFIXES, "agent run")) else "plain"


def _refine_tool(blank: Record, layout: Layout) -> None:
    target = handoff_target(blank.name)
    if target is not None:
        blank.kind, blank.name, blank.tool_name = "handoff", target or blank.name, blank.name
    elif blank.name == "final_answer" or blank.name.startswith("(merged"):  # ADK sums up parallel calls so
        blank.role = "plain"
    elif layout.remark:
        blank.role = "remark"

"""What loopwatch could not see in a run, and the setting that closes each gap."""

import ast
import json
import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

import msgspec
from msgspec import Struct

from loopwatch_core.config import Settings
from loopwatch_core.outcome.tool_names import reads_as_look_up
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.tools.doctor.report import Advice

log = logging.getLogger(__name__)

# A module, and how the names of its write steps start. "" stands for a store that has no adapter.
STORES: Final = {
    **dict.fromkeys(("chromadb", "langchain_chroma", "llama_index.vector_stores.chroma"), "chroma."),
    **dict.fromkeys(("qdrant_client", "langchain_qdrant", "llama_index.vector_stores.qdrant"), "qdrant."),
    **dict.fromkeys(("pymilvus", "langchain_milvus", "llama_index.vector_stores.milvus"), "milvus."),
    "mem0": "mem0.",
    **dict.fromkeys(("faiss", "lancedb", "pgvector", "pinecone", "redisvl", "weaviate", "zep_cloud"), ""),
    **dict.fromkeys(("langchain_pinecone", "langchain_postgres", "langchain_weaviate"), ""),
}
_WRITES: Final = re.compile(r"(?:^|_)(?:save|store|remember|memori[sz]e|persist|write|upsert|insert|add)(?:_|$)")


class Import(Struct, frozen=True):
    module: str
    by: str | None
    file: str | None

    @property
    def is_the_users(self) -> bool:
        """Frameworks import stores that the program never uses."""
        return not re.search(r"(?:site|dist)-packages", self.file or "")


def likely_writer(imported: Import) -> str:
    """As LOOPWATCH_WATCH names it. Capitals stand for what is not known."""
    try:
        tree = ast.parse(Path(imported.file or "").read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        log.debug("cannot read the module that imported %s: %s", imported.module, error)
        return "MODULE:FUNCTION"
    scopes = [("", tree.body), *((f"{node.name}.", node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    writers = (
        prefix + node.name
        for prefix, body in scopes
        for node in body
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and _WRITES.search(node.name)
    )
    return f"{imported.by}:{next(writers, 'FUNCTION')}"


def blind_spots(steps: Sequence[Record], imports: Sequence[Import], settings: Settings) -> list[Advice]:
    """A setting repeats what is in force, because a variable replaces that as a whole."""
    return [
        *_stores_never_written(steps, imports, settings),
        *_unverified_tools(steps, settings),
        *_nodes_without_route(steps, settings),
    ]


def _stores_never_written(steps: Sequence[Record], imports: Sequence[Import], settings: Settings) -> Iterator[Advice]:
    written = {step.name for step in steps if step.kind == "memory_write"}
    if not all(name.startswith(tuple(filter(None, STORES.values()))) for name in written):
        return  # a watched function or a framework's memory wrote, and any store may be inside that
    stores = {
        STORES[each.module] or each.module: each for each in imports if each.module in STORES and each.is_the_users
    }
    for imported in stores.values():
        prefix = STORES[imported.module]
        if prefix and any(name.startswith(prefix) for name in written):
            continue
        why = "no write to it was seen" if prefix else "loopwatch has no adapter for its writes"
        yield Advice(
            f"{imported.by} imports {imported.module}, and {why}",
            "if the program writes to it, name the function that does",
            _setting("LOOPWATCH_WATCH", {**settings.watch, likely_writer(imported): "memory_write"}),
        )


def _unverified_tools(steps: Sequence[Record], settings: Settings) -> Iterator[Advice]:
    outcomes: dict[str, set[str]] = {}
    for step in steps:
        if step.kind in ("tool", "retrieval"):
            outcomes.setdefault(step.name, set()).add(step.verdict.outcome)
    in_force = {
        name: {field: value for field, value in msgspec.structs.asdict(rule).items() if value is not None}
        for name, rule in settings.tools.items()
    }
    for name, seen in outcomes.items():
        if "unverified" in seen and seen.isdisjoint(("ok", "empty")):
            rules = in_force | {name: in_force.get(name, {}) | {"ok_if": "^"}}
            yield Advice(
                f"{name} stays unverified: its result cannot be read, as with a generator or an opaque object",
                "have it return text or data; or, if it can fail only by raising, count every result as good",
                f"LOOPWATCH_TOOLS={shlex.quote(json.dumps(rules))}",
            )


def _nodes_without_route(steps: Sequence[Record], settings: Settings) -> Iterator[Advice]:
    """Only those that look something up with no model behind the call. Elsewhere, the caller is the one to hear."""
    agents = {step.span_id: step for step in steps if step.kind == "agent"}
    nodes = sorted((agent for agent in agents.values() if agent.parent in agents), key=lambda node: node.start)
    looking = {node.span_id for node in nodes if reads_as_look_up(node.name)}
    looking -= {step.parent for step in steps if step.kind == "model"}
    look_ups = [step for step in steps if _is_plain_look_up(step)]
    looking |= {step.parent for step in look_ups}
    covered = set(settings.routes) | {step.agent for step in look_ups if step.name in settings.routes}
    previous: dict[bytes, str] = {}  # by graph
    for node in nodes:
        if node.span_id in looking and node.name not in covered:
            covered.add(node.name)
            yield Advice(
                f"the node {node.name} has no route, so when it finds nothing, nobody has to hear of it",
                "name the node, or the conditional edge's function, that has to act on that",
                _setting("LOOPWATCH_ROUTES", {**settings.routes, node.name: previous.get(node.parent, "NODE")}),
            )
        previous[node.parent] = node.name


def _is_plain_look_up(step: Record) -> bool:
    return not step.call_id and (step.kind == "retrieval" or (step.kind == "tool" and reads_as_look_up(step.name)))


def _setting(variable: str, pairs: Mapping[str, str]) -> str:
    return f"{variable}={shlex.quote(','.join(f'{name}={value}' for name, value in pairs.items()))}"

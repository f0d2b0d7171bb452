"""The formats, in the order in which they are asked. Those that are told by the least evidence come last."""

from collections.abc import Sequence
from typing import Final

from loopwatch_processor.importers.importer import Importer, has
from loopwatch_processor.importers.tracers.console import Console
from loopwatch_processor.importers.tracers.datadog import Datadog
from loopwatch_processor.importers.tracers.flat import FlatSpans
from loopwatch_processor.importers.tracers.handmade import Probes
from loopwatch_processor.importers.tracers.jaeger import Jaeger
from loopwatch_processor.importers.tracers.langfuse import Langfuse
from loopwatch_processor.importers.tracers.langsmith import LangSmith
from loopwatch_processor.importers.tracers.mlflow import Mlflow
from loopwatch_processor.importers.tracers.openai_agents import OpenAiAgents
from loopwatch_processor.importers.tracers.otlp import Otlp
from loopwatch_processor.importers.tracers.phoenix import Phoenix
from loopwatch_processor.importers.tracers.zipkin import Zipkin
from loopwatch_processor.importers.transcripts.claude_code import ClaudeCode
from loopwatch_processor.importers.transcripts.codex import Codex
from loopwatch_processor.importers.transcripts.gemini_cli import GeminiCli
from loopwatch_processor.importers.transcripts.message_logs import MessageLogs

TRACERS: Final[Sequence[type[Importer]]] = (
    *(Otlp, Phoenix, Mlflow, Console, Jaeger, Probes),
    *(Langfuse, LangSmith, OpenAiAgents, Datadog, Zipkin, FlatSpans),
)
ALL: Final[Sequence[type[Importer]]] = (*TRACERS, ClaudeCode, Codex, GeminiCli, MessageLogs)

KNOWN: Final = (
    "OTLP JSON and protobuf; Jaeger, Tempo and Zipkin JSON; exports of Langfuse, LangSmith, Phoenix, MLflow, Datadog "
    "and OpenAI Agents; flat lists of spans and the OpenTelemetry SDKs' console output; OpenAI and Anthropic message "
    "logs; Claude Code, Codex and Gemini CLI transcripts; and probe JSON Lines with node and status"
)
_COLUMNS: Final = (
    ("contextspanid",),
    ("traceid", "spanid"),
    ("traceid", "id"),
    ("runtype",),
    ("spans",),
    ("messages",),
)


def is_header(cells: list[str]) -> bool:
    """Whether these may be the columns of a table of records."""
    columns = dict.fromkeys(cells)
    return any(has(columns, *needed) for needed in _COLUMNS)

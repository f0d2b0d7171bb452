"""An ordinary FastAPI service around an agent. It samples a tenth of its own traces."""

import asyncio
import contextlib
import os

from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from tests.support.langgraph_agents import INVENTION, QUESTION, call, prebuilt_agent, scripted

backend = InMemorySpanExporter()
provider = TracerProvider(sampler=ParentBasedTraceIdRatio(0.1))
provider.add_span_processor(SimpleSpanProcessor(backend))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("shop")
# LangGraph leaves a tool running when its client disconnects. This holds its task, which logs when collected.
never = asyncio.Event()


@tool
def get_weather(city: str) -> dict:
    """The weather in a city."""
    return {"status": "error", "message": "the station timed out"}


@tool
async def get_forecast(city: str) -> dict:
    """Never answers."""
    await never.wait()


class FullStore(InMemoryStore):
    def batch(self, operations):
        raise OSError("no space left")


def agent_with(only_tool):
    return prebuilt_agent(scripted(call(only_tool.name, city="Oslo"), INVENTION, by_history=True), [only_tool])


def config(conversation):
    return {"configurable": {"thread_id": conversation}}


agent, slow_agent, store = agent_with(get_weather), agent_with(get_forecast), FullStore()
agent.invoke(QUESTION, config("warm-up"))  # so the exporter is at work when gunicorn forks
app = FastAPI()


@app.get("/ask/{conversation}")
def ask(conversation: str):
    with tracer.start_as_current_span("request") as span:
        agent.invoke(QUESTION, config(conversation))
        context = span.get_span_context()
    return {
        "trace": f"{context.trace_id:032x}",
        "sampled": context.trace_flags.sampled,
        "scopes": sorted({span.instrumentation_scope.name for span in backend.get_finished_spans()}),
        "worker": os.getpid(),
    }


@app.get("/stream/{conversation}")
async def stream(conversation: str, slow: bool = False):
    async def words():
        events = (slow_agent if slow else agent).astream(QUESTION, config(conversation), stream_mode="messages")
        async for message, _ in events:
            yield f"{message.text}\n"

    return StreamingResponse(words())


@app.get("/remember/{conversation}")
async def remember(conversation: str, tasks: BackgroundTasks):
    def save():
        with contextlib.suppress(OSError):
            store.put(("notes",), conversation, {"text": "asked about Oslo"})

    tasks.add_task(save)
    return (await agent.ainvoke(QUESTION, config(conversation)))["messages"][-1].text

"""A program to drill. Its model tells the truth about what it is shown; each argument makes the rest worse."""

import json
import os
import sys
import time

import loopwatch
from loopwatch._runtime import PromptRecorder, begin_model

HABITS = set(sys.argv[1:]) | set(os.environ.get("HABITS", "").split())
TOOL = os.environ.get("TOOL", "find_parcel")


@loopwatch.tool(TOOL)
def find_parcel(order: str) -> dict:
    if "is-down" in HABITS:
        return {"order": order, "route": "by the north road, " * 20, "status": "error", "message": "429 rate limited"}
    if "times-out" in HABITS:
        raise TimeoutError("timed out")
    return {"order": order, "place": "the depot"}


def think(result=None):
    prompt = PromptRecorder()
    prompt.prose("Where is my parcel?", from_user=True)
    if result is not None:
        prompt.assistant("")
        prompt.result("call_1", TOOL, result, False)
    call = begin_model("scripted", prompt)
    if result is None:
        call.replied("", [("call_1", TOOL, {"order": "A1"})])
    else:
        is_bad = "error" in result.lower() or "blocked" in result
        call.replied("Sorry, I could not look that up." if is_bad else "It is at the depot.")
    call.end()


@loopwatch.agent("desk")
def answer():
    think()
    try:
        result = find_parcel("A1")
    except TimeoutError as error:
        if "crashes" in HABITS:
            raise
        result = f"Error: {error}"
    if "hangs" in HABITS:
        print("waiting", os.getpid(), flush=True)
        time.sleep(600)
    think(json.dumps(result)[: 120 if "trims" in HABITS else None])


if "has-a-provider" in HABITS:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    production = {"deployment.environment.name": "production"}
    trace.set_tracer_provider(TracerProvider(resource=Resource({"service.name": "shop", **production})))
    provider = TracerProvider(resource=Resource({"service.name": "gateway", **production}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["LOOPWATCH_ENDPOINT"], insecure=True)))

for _ in range(12 if "is-busy" in HABITS else 1):
    answer()
    if "has-a-provider" in HABITS:  # as another instrumentor would report a failure
        about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "other", "error.type": "TimeoutError"}
        with provider.get_tracer("other").start_as_current_span("execute_tool other", attributes=about) as span:
            span.set_status(trace.StatusCode.ERROR)
print("the program's own output")

"""Tells the user, at its exit, why a program has shown us no step."""

import sys

# Agent frameworks and model clients that have no adapter, by the module that a program imports.
_WITHOUT_ADAPTER = (
    "aiobotocore aisuite autogen azure.ai.inference camel claude_agent_sdk cohere google.generativeai groq langroid "
    "letta_client llama_cpp metagpt mistralai semantic_kernel together vertexai xai_sdk"
).split()


def explain(has_forked: bool) -> None:
    session = sys.modules.get("loopwatch._runtime.session")
    if sys.stderr is None or sys.stderr.closed or getattr(session, "has_seen_step", False):
        return
    cause = _likely_cause(sorted(getattr(session, "patched", ())), has_forked)
    sys.stderr.write(f"loopwatch: no step was seen in this process: {cause}\n")


def _likely_cause(patched: list[str], has_forked: bool) -> str:
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        return f"it ended with {type(sys.last_value).__name__} before any agent ran"
    if unwatched := [name for name in _WITHOUT_ADAPTER if name in sys.modules]:
        return f"there is no adapter for {', '.join(unwatched)}; name your agent and its tools in LOOPWATCH_WATCH"
    if has_forked or "multiprocessing.spawn" in sys.modules:
        return "it may have left the work to its workers, each of which writes a line at its first step"
    if patched:
        return f"nothing ran through {', '.join(patched)}; `loopwatch doctor -- COMMAND` checks the set-up"
    return "it imported no supported framework or model client; name your agent and its tools in LOOPWATCH_WATCH"

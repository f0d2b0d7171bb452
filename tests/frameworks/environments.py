"""The lowest and the newest environments, from the adapters' `supports` lines.

    python -m tests.frameworks.environments lowest|newest GROUP      prints the requirements

It runs before anything is installed, with `instrumentation` on the PYTHONPATH.
"""

import sys

from loopwatch.frameworks import supported_versions

# Frameworks need newer clients than the lowest that we support. All other adapters are the group "frameworks".
_APART = {
    "libraries": "anthropic bedrock chroma langchain langgraph mcp milvus ollama openai qdrant smolagents".split(),
    "crewai": ["crewai", "strands"],
}
_MOVED = {"fastmcp": "crewai"}  # it needs a newer SDK than the lowest

# What an adapter's driver needs besides. The resolver picks a version that goes with the rest.
_COMPANIONS = {
    "agent_framework": ["agent-framework-openai"],
    "agno": ["openai"],
    "autogen": ["autogen-ext[openai]"],
    "bedrock": ["boto3"],
    "langgraph": ["langchain", "langchain-openai"],
    "llamaindex": ["llama-index-llms-openai-like"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
}
# Old releases set no upper bound on these, and cannot be imported beside today's.
_OF_THEIR_TIME = {
    "langgraph": ["langchain==1.0.0", "langgraph-prebuilt==1.0.0"],
    "mcp": ["pydantic<2.13"],
    "milvus": ["setuptools<81"],
}


def adapters_of(group):
    apart = {adapter for adapters in _APART.values() for adapter in adapters}
    return _APART.get(group) or [name for name, lines in supported_versions().items() if lines and name not in apart]


def requirements(end, group):
    adapters = adapters_of(group)
    lines = ["pytest", *(companion for adapter in adapters for companion in _COMPANIONS.get(adapter, ()))]
    lines += [pin for adapter in adapters for pin in _OF_THEIR_TIME.get(adapter, ()) if end == "lowest"]
    for adapter, ranges in supported_versions().items():
        for distribution, lowest, below in ranges:
            if _MOVED.get(distribution, group if adapter in adapters else None) == group:
                lines.append(f"{distribution}=={lowest}" if end == "lowest" else f"{distribution}>={lowest},<{below}")
    return lines


if __name__ == "__main__":
    print("\n".join(requirements(*sys.argv[1:])))

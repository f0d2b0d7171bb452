"""One adapter per framework. An adapter translates a framework's calls into calls of `loopwatch._runtime`."""

# Adapter (a module of this package) -> a module of its framework -> the adapter's function that patches it.
# That function gets the module and a `Patches` once the program has imported it. Adapters import no framework.
ADAPTERS = {
    "langchain": {
        "langchain_core.language_models.chat_models": "patch_models",
        "langchain_core.retrievers": "patch_retrievers",
        "langchain_core.tools.base": "patch_tools",
    },
    "langgraph": {
        "langgraph.prebuilt.tool_node": "patch_tool_node",
        "langgraph.pregel._loop": "patch_interrupts",
        "langgraph.pregel._runner": "patch_nodes",
        "langgraph.pregel.main": "patch_graphs",
        "langgraph.store.base": "patch_stores",
    },
}

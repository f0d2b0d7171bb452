"""LlamaIndex: workflows and their agents, tools, retrievers and memory."""

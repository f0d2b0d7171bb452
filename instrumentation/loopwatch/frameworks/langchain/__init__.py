"""LangChain: tools, chat models, retrievers and middleware."""

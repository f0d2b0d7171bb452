"""LangGraph: graphs, nodes, handoffs, interrupts and stores. Its tools and models are LangChain's."""

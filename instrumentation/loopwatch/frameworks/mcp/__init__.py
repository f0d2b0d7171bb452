"""MCP clients and servers."""

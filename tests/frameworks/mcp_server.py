"""A server whose tools hide their failures: python mcp_server.py sdk|fastmcp stdio|DESCRIPTOR"""

import os
import socket
import sys


def _query():
    with socket.create_server(("127.0.0.1", 0)) as database, socket.create_connection(database.getsockname()) as link:
        link.settimeout(0.01)
        return link.recv(1)


def get_order(id: str):
    try:
        return {"id": id} if id == "good" else _query()
    except TimeoutError:
        return None


def list_orders() -> list[str]:
    try:
        return [_query()]
    except TimeoutError:
        return []


def find_coupon() -> dict | None:
    return None


def get_variables() -> str:
    return " ".join(os.environ)


def make(kind):
    if kind == "fastmcp":
        from fastmcp import FastMCP as Server
    else:
        import mcp.server

        Server = getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP
    server = Server("orders")
    for tool in (get_order, list_orders, find_coupon, get_variables):
        server.tool()(tool)
    return server


if __name__ == "__main__":
    kind, transport = sys.argv[1:]
    server = make(kind)
    if transport == "stdio":
        server.run(**({"show_banner": False} if kind == "fastmcp" else {}))
    else:
        import uvicorn

        app = server.http_app() if kind == "fastmcp" else server.streamable_http_app()
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(transport))])

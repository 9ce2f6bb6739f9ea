"""`mobpack serve`: the RPC table over HTTP, WebSocket and MCP."""

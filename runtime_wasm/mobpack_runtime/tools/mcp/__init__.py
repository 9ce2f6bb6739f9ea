"""MCP servers as a member's tools. A platform supplies only the way to connect."""

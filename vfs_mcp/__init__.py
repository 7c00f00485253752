"""An MCP file server for AI agents."""

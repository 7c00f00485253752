"""The MCP wire: listing, dispatch, the audit log, resources, stdio and HTTP."""

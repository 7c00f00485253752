"""The built-in backends. They install as `vfs_mcp_backends` and are found by entry point."""

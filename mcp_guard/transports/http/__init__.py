"""Streamable HTTP and SSE: `front` serves clients, and `upstream` reaches a remote server."""

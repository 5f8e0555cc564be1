"""fastmcp as a capping proxy, run in its own environment: `fastmcp_proxy.py CAP COMMAND [ARG...]`."""

import sys

from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.server.middleware.response_limiting import ResponseLimitingMiddleware

cap, command, *arguments = sys.argv[1:]
proxy = create_proxy(StdioTransport(command, arguments))
proxy.add_middleware(ResponseLimitingMiddleware(max_size=int(cap)))
proxy.run(show_banner=False)

"""The HTTP server that clients talk to. Bytes in, bytes out, and no framework on the way.

http_server -> app -> access       who may ask
                   -> sessions     the handshake era and /sse: an Endpoint for each client
                   -> stateless    the stateless era: one Endpoint for all of them

An Endpoint's `send` puts bytes into the `ResponseStream` of some HTTP response and never waits. The
task of that response moves them to the socket.
"""

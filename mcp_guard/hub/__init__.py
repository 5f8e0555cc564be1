"""Several servers as one: messages in, actions out. No I/O. Start at hub.py.

To the client the hub is one server of the handshake era. To each server, which sits behind a Guard
of its own, it is the client. The hub routes, names and merges. It caps nothing.
"""

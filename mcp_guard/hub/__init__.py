"""Several servers as one. No I/O: messages in, actions out.

To the client the hub is one server of the handshake era. To each server, which sits behind a Guard
of its own, it is the client. The hub routes, names and merges. It caps nothing.

    hub.py         takes each message and decides whose it is
    exchanges.py   the client's open requests, each answered once
    link.py        one server: what was sent to it, and what waits for it
    handshake.py   initialize, and the servers that join late or must be tried again
    listing.py     one list of one server, through all its pages
    catalog.py     the lists of all servers as one
    routes.py      where each method of the client goes
    resources.py   the methods that take a URI
    asks.py        requests from the servers to the client
    names.py, uris.py, tasks.py    what the client calls a server's things
    waits.py       how long the hub waits for the slowest of several servers
"""

"""Calls through a guard that has Claude Code's preset, as the tests of previews make them."""

from contextlib import contextmanager

from tests.support.wire_client import guarded


@contextmanager
def with_preset(*server):
    with guarded("--client", "claude-code", server=list(server)) as client:
        client.initialize()
        yield client


def call(client, tool, /, **arguments):
    return client.call(tool, **arguments)["result"]

"""A bug of ours costs one message. It never lets the original through, and never stops the rest."""

import os.path
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_guard.guard.actions import Log
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.requests import Request, Stage
from mcp_guard.rpc import errors


def describe(error: Exception) -> str:
    """For the log. The exception's own text may quote a payload, so only its type and place are given."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return f"internal error: {type(error).__name__}{place}"


def give_up(connection: Connection, request: Request | None, error: Exception) -> None:
    connection.out.append(Log(describe(error), repetitive=True))
    if request is not None:
        reached_server = request.is_tool_call and request.stage is not Stage.QUEUED
        connection.ledger.fail(request, errors.unanswered(errors.OWN_FAULT, may_have_run=reached_server))


@contextmanager
def contained(connection: Connection, request: Request) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        give_up(connection, request, error)

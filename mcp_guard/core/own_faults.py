"""A bug of ours costs one message. It never lets the original through, and never stops the rest."""

import os.path
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_guard.core.actions import Action, Log
from mcp_guard.core.ledger import Ledger
from mcp_guard.core.requests import Request, Stage
from mcp_guard.policy import sentences


def give_up(ledger: Ledger, out: list[Action], request: Request | None, error: Exception) -> None:
    # The exception's own text may quote a payload, so only its type and place are logged.
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    out.append(Log(f"internal error: {type(error).__name__}{place}", repetitive=True))
    if request is not None:
        reached_server = request.is_tool_call and request.stage is not Stage.QUEUED
        ledger.fail(request, sentences.unanswered(sentences.OWN_FAULT, may_have_run=reached_server))


@contextmanager
def contained(ledger: Ledger, out: list[Action], request: Request) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        give_up(ledger, out, request, error)

"""Run a jq program in a process of its own (`jq_worker.py`).

The library holds the GIL while it runs, shows the environment, and has no limit on time or memory.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import mcp_guard
from mcp_guard.retrieval.errors import RetrievalError
from mcp_guard.retrieval.query import Query
from mcp_guard.retrieval.readers.part import Part
from mcp_guard.retrieval.readers.ranges import Page

TIME_LIMIT_SECONDS = 5.0
MEMORY_LIMIT_BYTES = 1 << 30
OUTPUT_LIMIT_BYTES = 128 << 20
MAX_WORKERS = 4

_workers = threading.BoundedSemaphore(MAX_WORKERS)
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from mcp_guard.retrieval.readers.jq_worker import main; main()"
)
_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH")
_INSTEAD = "Use a simpler program, or grep."


class NotJson(RetrievalError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f'This is not JSON or JSON Lines ({cause}). Use "grep", "offset" or "line" in place of "jq".'
        )


def run_jq(part: Part, query: Query) -> Page:
    if not _workers.acquire(timeout=2 * TIME_LIMIT_SECONDS):
        raise RetrievalError("Too many jq programs are running. Try again in a few seconds.")
    try:
        answer = json.loads(_ask_worker(part, query))
    finally:
        _workers.release()
    if "page" in answer:
        return Page(*answer["page"])
    raise RetrievalError(answer["refusal"]) if "refusal" in answer else NotJson(answer["not_json"])


def _ask_worker(part: Part, query: Query) -> bytes:
    job = {
        "parent": os.getpid(),
        "memory_bytes": MEMORY_LIMIT_BYTES,
        "output_bytes": OUTPUT_LIMIT_BYTES,
        "seconds": TIME_LIMIT_SECONDS,
        **query._asdict(),
    }
    with _start_worker() as worker:
        assert worker.stdin and worker.stdout
        late = threading.Event()

        def end_it() -> None:
            late.set()
            worker.kill()

        timer = threading.Timer(TIME_LIMIT_SECONDS, end_it)
        timer.daemon = True
        timer.start()
        try:
            # The worker writes nothing until it has read everything, so this cannot deadlock.
            with suppress(BrokenPipeError), worker.stdin:
                worker.stdin.write(json.dumps(job).encode() + b"\n")
                worker.stdin.writelines(part.pieces())
            answer = worker.stdout.read()
        finally:
            timer.cancel()
            worker.kill()
    if answer.endswith(b"\n"):
        return answer
    if late.is_set():
        raise RetrievalError(f"jq was stopped after {TIME_LIMIT_SECONDS:g} s. {_INSTEAD}")
    raise RetrievalError(
        f"jq crashed, most likely at its memory limit ({MEMORY_LIMIT_BYTES >> 20} MiB). {_INSTEAD}"
    )


def _start_worker() -> subprocess.Popen[bytes]:
    import_path = [*sys.path, str(Path(mcp_guard.__file__).parents[1])]
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _START, *import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
        )
    except OSError as error:
        raise RetrievalError(f"jq could not be started ({error.strerror}). Use grep, or try again.") from None

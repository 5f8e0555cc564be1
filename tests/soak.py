"""`make soak`: mixed calls through one guard, with its upstream killed at random.

It fails unless every call is answered once, and memory and descriptors stay flat. On Linux the
heavy loads of `loads.py` follow.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.values import rows
from tests.support.wire_client import guarded, text_bytes

CAP = 8000
IN_FLIGHT = 16
KILLS_PER_CALL = 1 / 500
MOST_GROWTH_MIB = 8
MOST_DESCRIPTOR_GROWTH = 8


def soak(calls, json_result):
    chance = random.Random(1)
    outcomes, waiting, samples = Counter(), set(), []
    clip_id = "none-yet"
    flags = (
        "--name",
        "soak",
        "--store",
        "temporary",
        "--max-tool-result-bytes",
        str(CAP),
        "--store-max-bytes",
        "16MB",
    )
    with guarded(*flags) as client:
        client.initialize()
        guard = psutil.Process(client.process.pid)
        kinds = [
            (50, lambda: client.send_call("text", size=chance.randrange(CAP))),
            (10, lambda: client.send_call("text", size=chance.randrange(CAP, 200_000))),
            (5, lambda: client.send_call("reply", path=json_result)),
            (10, lambda: client.send_call("write", content="x" * chance.randrange(20_000))),
            (5, lambda: client.send_call("search", query="q", count="3")),
            (5, lambda: client.send_call("search")),
            (5, lambda: client.send_call("read_clipped_soak", id=clip_id, offset=CAP)),
            (5, lambda: client.send_call("sleep", seconds=chance.random() / 200)),
        ]
        weights, senders = zip(*kinds, strict=True)
        for number in range(1, calls + 1):
            waiting.add(chance.choices(senders, weights)[0]())
            if chance.random() < KILLS_PER_CALL:
                outcomes["kills"] += 1
                for child in guard.children():
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            pausing = number % (calls // 10) == 0 or number == calls
            while len(waiting) > (0 if pausing else IN_FLIGHT):
                response = client.read()
                waiting.remove(response["id"])  # raises for a second answer
                result = response.get("result")
                outcomes["failed" if result is None else "isError" if result.get("isError") else "ok"] += 1
                if result is not None:
                    assert text_bytes(result) <= CAP
                    clip_id = result.get("_meta", {}).get("mcp-guard/clipped", {}).get("id") or clip_id
            if pausing:
                samples.append((guard.memory_info().rss / 2**20, guard.num_fds()))
                print(
                    f"{number:7} calls  {samples[-1][0]:5.1f} MiB  {samples[-1][1]} descriptors", flush=True
                )
        client.process.stdin.close()
        assert client.read_line() == b"", "an answer came that nothing was waiting for"
        assert "internal error" not in client.stderr
    print(dict(outcomes))
    (warm_memory, warm_descriptors), (memory, descriptors) = samples[1], samples[-1]
    return (
        memory - warm_memory <= MOST_GROWTH_MIB and descriptors - warm_descriptors <= MOST_DESCRIPTOR_GROWTH
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        page = {"rows": rows(200)}
        path.write_text(
            json.dumps({"content": [{"type": "text", "text": json.dumps(page)}], "structuredContent": page})
        )
        if not soak(parser.parse_args().calls, str(path)):
            sys.exit("memory or descriptors grew")
    if sys.platform == "linux":
        from tests import loads

        loads.run()

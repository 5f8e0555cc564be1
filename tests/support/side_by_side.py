"""One client on a server directly and another through the guard, and what to expect of a clipped result."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.sdk_client import RequestFailed, SteppedClient
from tests.support.wire_client import GUARD, text_bytes, texts

CAP = 131072
LARGE = 3_163_313
MARK = re.compile(r"\[mcp-guard: \d+ bytes cut\]")


def through_guard(server, *flags):
    return [*GUARD, "run", *flags, "--", *server]


@dataclass
class Pair:
    direct: SteppedClient
    guarded: SteppedClient

    def same(self, scenario):
        """Run `scenario(client)` on both, demand one outcome, and give it. An error is an outcome too."""
        direct, guarded = (outcome(scenario, client) for client in (self.direct, self.guarded))
        assert guarded == direct
        return guarded

    def same_call(self, tool, /, **arguments):
        return self.same(lambda client: client.call(tool, **arguments))

    def same_request(self, method, /, **params):
        return self.same(lambda client: client.request(method, params))


def outcome(scenario, client):
    try:
        return scenario(client)
    except RequestFailed as error:
        return {"error": {"code": error.code, "message": error.message}}


@contextmanager
def paired(connect, server, guard):
    """Both list the tools first, which is what makes a TypeScript client check results."""
    with connect(server) as direct, connect(guard) as guarded:
        direct.tools()
        guarded.tools()
        yield Pair(direct, guarded)


def side_by_side(connect, server, *flags):
    return paired(connect, server, through_guard(server, *flags))


def retrieval_tool(client):
    (name,) = [name for name in client.tools() if name.startswith("read_clipped_")]
    return name


def compact_bytes(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def check_clipped(result, cap=CAP):
    """Both views fit and the first block is the notice, which this gives."""
    assert text_bytes(result) <= cap
    assert compact_bytes(result.get("structuredContent")) <= cap
    assert "mcp-guard/clipped" in result["_meta"]
    notice = texts(result)[0]
    assert MARK.match(notice)
    return notice


def next_call(notice):
    """The tool and the arguments that a notice tells the model to use."""
    match = re.search(r"(read_clipped\w*)[^{]*", notice)
    assert match, notice
    return match[1], json.JSONDecoder().raw_decode(notice, match.end())[0]


def check_listing(pair):
    """The guard adds its tool and may widen an output schema. All else is the server's."""
    direct, guarded = pair.direct.tools(), pair.guarded.tools()
    del guarded[retrieval_tool(pair.guarded)]
    for listing in (direct, guarded):
        for tool in listing.values():
            tool["outputSchema"] = "outputSchema" in tool
    assert direct
    assert list(guarded.items()) == list(direct.items())

"""The five promises, under any interleaving of calls, cancellations, deaths and restarts."""

import json
import math
from collections import Counter
from itertools import count

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mcp_guard.arguments.check import check_arguments
from mcp_guard.arguments.refusals import Refusal
from mcp_guard.arguments.writeback import could_write_back
from mcp_guard.clipping.outputs import Measured
from mcp_guard.config.settings import Server, Settings
from mcp_guard.config.targets import Command
from mcp_guard.guard import actions, calls
from mcp_guard.guard.actions import CallRecord
from mcp_guard.guard.guard import Guard
from mcp_guard.wire.parse import parse
from tests.support.raw_server import TOOLS
from tests.support.wire_client import text_bytes, texts

CAP = 2000
LIMITS = Settings(max_tool_result_bytes=CAP, max_argument_bytes=500)
RETRIEVAL = {"name": "read_clipped_s", "inputSchema": {"type": "object"}}
PAGE = {"content": [{"type": "text", "text": "a page"}]}
ANY = st.integers(0, 50)
REQUESTS = st.sampled_from(
    [
        ("ping", {}),
        ("tools/list", {}),
        ("tools/call", {"name": "search", "arguments": {"query": "q"}}),
        ("tools/call", {"name": "search", "arguments": {"query": "q", "count": "3"}}),
        ("tools/call", {"name": "search", "arguments": {}}),
        ("tools/call", {"name": "search", "arguments": {"query": "q" * 900}}),
        ("tools/call", {"name": "write", "arguments": {"content": "c"}}),
        ("tools/call", {"name": "write", "arguments": {"content": "c" * 900}}),
        ("tools/call", {"name": "write", "arguments": {"content": "c" * 400}}),
        ("tools/call", {"name": "unlisted"}),
        ("tools/call", {"name": "read_clipped_s", "arguments": {"id": "a"}}),
    ]
)


def new_guard(clock, recording=True):
    server = Server("s", Command(("s",), {}), LIMITS, lambda _: LIMITS)
    return Guard(
        server,
        retrieval_tool=RETRIEVAL,
        new_id=lambda: "id",
        recording=recording,
        clock=clock,
    )


def frame(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}, ensure_ascii=False).encode()


def messages(packet):
    parsed = json.loads(packet.raw.decode())
    return parsed if isinstance(parsed, list) else [parsed]


class World(RuleBasedStateMachine):
    """Plays the client, the upstream and the relay, in whatever order hypothesis likes."""

    def __init__(self, recording, reached):
        super().__init__()
        self.recording = recording
        self.reached = reached
        self.greeting = None
        """The id of the client's `initialize`, until it is answered."""
        self.handshake = None
        """Its params, once the server has accepted them."""
        self.replay = None
        """After a restart: "due", then the id under which the handshake is replayed."""
        self.now = 0.0
        self.guard = new_guard(lambda: self.now, recording)
        self.ids = count()
        self.upstream = "connecting"
        self.asked = {}
        self.cancelled = set()
        self.answers = Counter()
        self.records = 0
        self.deliveries = Counter()
        self.at_server = []
        self.ever_at_server = []
        self.server_said = {}
        self.jobs = []
        self.write_back_checks = {}
        """For each call that was checked: None until the outcome is in, and then whether it passed."""
        self.last_call = self.last_write = -1

    def perform(self, todo):
        for action in todo:
            match action:
                case actions.ToClient(packet):
                    for message in messages(packet):
                        self.client_gets(message, packet.raw)
                case actions.ToUpstream(packet):
                    assert self.upstream == "up"
                    for message in messages(packet):
                        self.server_gets(message)
                case actions.CheckWriteBack(request, call):
                    assert could_write_back(call)
                    assert request.message.id not in self.write_back_checks
                    self.write_back_checks[request.message.id] = None
                    self.jobs.append(action)
                case actions.Cap() | actions.Retrieve() | actions.CheckArguments():
                    self.jobs.append(action)
                case actions.Reconnect():
                    assert self.upstream == "down"
                    self.upstream = "connecting"
                case actions.Disconnect():
                    self.die()
                case CallRecord():
                    self.records += 1

    def client_gets(self, message, raw):
        request_id = message["id"]
        self.answers[request_id] += 1
        assert request_id in self.asked
        assert self.answers[request_id] == 1
        method, params = self.asked[request_id]
        if params.get("name") == RETRIEVAL["name"] and "result" in message:
            assert message["result"] == PAGE
            self.reached.add(f"a retrieval with the upstream {self.upstream}")
        if request_id == self.greeting:
            self.handshake, self.greeting = params if "result" in message else None, None
        if "result" not in message or request_id not in self.server_said:
            assert len(json.dumps(message)) < CAP
            return
        said = self.server_said[request_id]
        shrunk = len(params.get("arguments", {}).get("query", "")) > 500
        if method == "tools/call" and (len(said) > CAP or shrunk):
            assert text_bytes(message["result"]) <= CAP
            assert texts(message["result"])[0].startswith("[mcp-guard: ")
            self.reached.add("shrunk arguments" if shrunk else "a clip")
        elif method == "tools/list":
            assert message["result"]["tools"] == [*TOOLS, RETRIEVAL]
        else:
            assert said in raw

    def server_gets(self, message):
        if "id" not in message:
            return
        if self.replay == "due":
            assert (message["method"], message["params"]) == ("initialize", self.handshake)
            assert message["id"] not in self.asked
            self.replay = message["id"]
        else:
            assert self.replay is None
        assert message["params"].get("name") != RETRIEVAL["name"]
        self.at_server.append(message)
        self.ever_at_server.append(message)
        self.deliveries[message["id"]] += 1
        assert self.deliveries[message["id"]] == 1
        if message["params"].get("name") == "write":
            assert message["params"] == self.asked[message["id"]][1]
            assert len(json.dumps(message["params"]["arguments"])) <= 500
            if len(message["params"]["arguments"]["content"]) > 300:
                assert self.write_back_checks[message["id"]]
                self.reached.add("a write that was checked")
        if message["method"] == "tools/call":
            reads = message["params"]["name"] == "search"
            assert message["id"] > (self.last_write if reads else self.last_call)
            if message["id"] < self.last_call:
                self.reached.add("a read that was passed by another")
            self.last_call = max(self.last_call, message["id"])
            self.last_write = self.last_write if reads else message["id"]

    @initialize(greeted=st.booleans())
    def begin(self, greeted):
        if greeted:
            self.connect()
            self.client_greets()
            self.server_answers(0, 5, "result")

    @precondition(lambda self: self.greeting is None)
    @rule()
    def client_greets(self):
        self.handshake, self.greeting = None, len(self.asked)
        self.client_asks([("initialize", {"capabilities": {"round": len(self.asked)}})], as_batch=False)

    @rule(requests=st.lists(REQUESTS, min_size=1, max_size=3), as_batch=st.booleans())
    def client_asks(self, requests, as_batch):
        frames = []
        for method, params in requests:
            request_id = next(self.ids)
            self.asked[request_id] = (method, params)
            frames.append(frame(id=request_id, method=method, params=params))
        for line in [b"[%b]" % b", ".join(frames)] if as_batch else frames:
            self.perform(self.guard.from_client(parse(line)))

    @precondition(lambda self: self.asked)
    @rule(which=ANY)
    def client_cancels(self, which):
        request_id = list(self.asked)[-1 - which % len(self.asked)]
        self.cancelled.add(request_id)
        self.perform(
            self.guard.from_client(
                parse(frame(method="notifications/cancelled", params={"requestId": request_id}))
            )
        )

    def reply(self, request, size):
        text = {"content": [{"type": "text", "text": "é" * size}]}
        result = {"tools/list": {"tools": TOOLS}, "tools/call": text}.get(request["method"], {})
        return frame(id=request["id"], result=result)

    @precondition(lambda self: self.at_server)
    @rule(
        which=ANY, size=st.sampled_from([5, 5000]), kind=st.sampled_from(["result"] * 4 + ["error", "broken"])
    )
    def server_answers(self, which, size, kind):
        request = self.at_server.pop(which % len(self.at_server))
        line = self.reply(request, size)
        if request["id"] == self.replay:
            self.replay = None
            self.reached.add(f"a replay that ends in: {kind}")
        if kind == "result":
            self.server_said[request["id"]] = line
        elif kind == "error":
            line = frame(id=request["id"], error={"code": 1, "message": "no"})
        received = parse(line[:-2] if kind == "broken" else line)
        todo = self.guard.from_upstream(received)
        if request["method"] == "tools/call" and todo == [actions.ToClient(received)]:
            self.reached.add("the fast path")
        self.perform(todo)

    @precondition(lambda self: self.upstream == "up" and self.ever_at_server)
    @rule(which=ANY)
    def server_answers_again(self, which):
        request = self.ever_at_server[which % len(self.ever_at_server)]
        if request not in self.at_server:
            self.perform(self.guard.from_upstream(parse(self.reply(request, 7000))))

    @precondition(lambda self: self.upstream == "connecting")
    @rule()
    def connect(self):
        self.upstream, self.replay = "up", None if self.handshake is None else "due"
        self.perform(self.guard.connected())

    @precondition(lambda self: self.upstream != "down")
    @rule(turned_away=st.integers(0, 2))
    def die(self, turned_away=0):
        unrun = [request["id"] for request in self.at_server[:turned_away]]
        self.deliveries.subtract(unrun)
        self.ever_at_server = [request for request in self.ever_at_server if request["id"] not in unrun]
        self.upstream, self.at_server, self.last_call, self.last_write = "down", [], -1, -1
        self.perform(self.guard.lost("it died", unrun))

    @precondition(lambda self: self.upstream == "up" and self.handshake is not None)
    @rule(requests=st.lists(REQUESTS, max_size=2), kind=st.sampled_from([None, "result", "error", "broken"]))
    def restart(self, requests, kind):
        """Four steps in one, which chance alone seldom puts in this order."""
        self.die()
        self.client_asks([("ping", {}), *requests], as_batch=False)
        self.connect()
        if kind:
            self.server_answers(0, 5, kind)

    @precondition(lambda self: self.jobs)
    @rule(which=ANY, fails=st.sampled_from([False, False, False, True]))
    def finish_a_job(self, which, fails):
        job = self.jobs.pop(which % len(self.jobs))
        match job:
            case _ if fails:
                outcome = RuntimeError()
            case actions.Retrieve():
                outcome = PAGE
            case actions.CheckArguments():
                outcome = check_arguments(job.call, trust_schema=job.trust_schema)
            case actions.CheckWriteBack():
                outcome = Refusal("it holds a preview", "No.") if which % 4 == 1 else None
                self.write_back_checks[job.request.message.id] = outcome is None
            case _:
                outcome = Measured(job.message, job.method, job.call).clip()
        self.perform(self.guard.done(job, outcome))

    @precondition(lambda self: self.guard.deadlines.next < math.inf)
    @rule(seconds=st.sampled_from([3, 60]))
    def time_passes(self, seconds):
        self.now += seconds
        self.perform(self.guard.time_passed())

    def teardown(self):
        """With a healthy upstream from here on, and no timer, all that is owed must come."""
        while self.upstream == "connecting" or self.at_server or self.jobs:
            if self.upstream == "connecting":
                self.connect()
            elif self.at_server:
                self.server_answers(0, 5, "result")
            else:
                self.finish_a_job(0, fails=False)
        assert set(self.asked) - self.cancelled <= set(self.answers)
        asked = sum(method == "tools/call" for method, _ in self.asked.values())
        assert self.records == (asked if self.recording else 0)
        assert self.guard.idle
        assert self.guard.backlog_bytes == 0


@pytest.mark.parametrize("recording", [False, True])
def test_the_promises_hold_on_every_path(recording, monkeypatch):
    monkeypatch.setattr(calls, "LARGE_CALL_BYTES", 800)
    reached = set()
    run_state_machine_as_test(
        lambda: World(recording, reached),
        settings=settings(
            max_examples=200, phases=[Phase.generate], report_multiple_bugs=False, stateful_step_count=40
        ),
    )
    assert reached == {
        "a clip",
        "a write that was checked",
        "a read that was passed by another",
        "shrunk arguments",
        *(f"a replay that ends in: {kind}" for kind in ("result", "error", "broken")),
        *(f"a retrieval with the upstream {state}" for state in ("up", "down", "connecting")),
        *([] if recording else ["the fast path"]),
    }

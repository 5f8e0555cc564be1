"""A Guard between a scripted client and a scripted server, on a clock that the test moves."""

import itertools
import json

from mcp_guard.arguments.check import check_arguments
from mcp_guard.clipping.outputs import Measured
from mcp_guard.config.settings import Server, Settings
from mcp_guard.config.targets import Command
from mcp_guard.guard import actions
from mcp_guard.guard.actions import CallRecord
from mcp_guard.guard.guard import Guard
from tests.hub.rig import RETRIEVAL, packet
from tests.support.raw_server import TOOLS

LIMITS = Settings(max_tool_result_bytes=2000, max_argument_bytes=400_000)
SERVER = Server("s", Command(("s",), {}), LIMITS, lambda _: LIMITS)


class Rig:
    def __init__(self, **options):
        self.now = 0.0
        self.guard = Guard(
            SERVER, retrieval_tool=RETRIEVAL, new_id=lambda: "id", clock=lambda: self.now, **options
        )
        self.pages = {None: {"tools": TOOLS}}
        """The answer to tools/list, by its cursor. The server answers nothing else by itself."""
        self.sent, self.got, self.jobs, self.records, self.others = [], [], [], [], []
        self._ids = itertools.count(1)
        self.perform(self.guard.connected())

    def perform(self, todo):
        for action in todo:
            if isinstance(action, actions.ToClient):
                self.got.append(json.loads(action.packet.raw))
            elif isinstance(action, actions.ToUpstream):
                self.sent.append(sent := action.packet)
                if getattr(sent, "method", None) == "tools/list" and sent.param("cursor") in self.pages:
                    todo += self.guard.from_upstream(
                        packet({"id": sent.id, "result": self.pages[sent.param("cursor")]})
                    )
            elif isinstance(action, actions.Job):
                self.jobs.append(action)
            else:
                (self.records if isinstance(action, CallRecord) else self.others).append(action)

    def client_says(self, message):
        self.perform(self.guard.from_client(packet(message)))

    def server_says(self, message):
        self.perform(self.guard.from_upstream(packet(message)))

    def send(self, method, **params):
        self.client_says({"id": (request_id := next(self._ids)), "method": method, "params": params})
        return request_id

    def call(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def cancel(self, request_id):
        self.client_says({"method": "notifications/cancelled", "params": {"requestId": request_id}})

    def finish_job(self, outcome=None):
        """Finish the oldest job: for real, unless it needs the store."""
        job = self.jobs.pop(0)
        if isinstance(job, actions.CheckArguments):
            outcome = check_arguments(job.call, trust_schema=job.trust_schema)
        elif isinstance(job, actions.Cap):
            outcome = Measured(job.message, job.method, job.call).clip()
        self.perform(self.guard.done(job, outcome))

    def tool_names(self, **params):
        self.send("tools/list", **params)
        return [tool["name"] for tool in self.got[-1]["result"]["tools"]]

    def ids_sent(self, method="tools/call"):
        return [sent.id for sent in self.sent if sent.method == method]

    @property
    def listings(self):
        return len(self.ids_sent("tools/list"))


def listed(**options):
    """A rig whose client has listed the tools."""
    rig = Rig(**options)
    rig.tool_names()
    rig.sent.clear()
    return rig

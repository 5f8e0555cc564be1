"""The state of the connection to the upstream, and what it takes to bring back a lost one.

    down -> connecting -> (resuming, while a handshake is replayed) -> up -> down

Only a request starts an upstream again, and each start that serves nothing doubles the pause.
"""

from collections.abc import Callable
from typing import Literal

from mcp_guard.guard.actions import Action, Disconnect, Reconnect, ToUpstream
from mcp_guard.rpc.bounds import Backoff, Deadlines
from mcp_guard.rpc.outgoing import Requester
from mcp_guard.wire.message import Message

HANDSHAKE_SECONDS = 60.0


class UpstreamConnection:
    def __init__(self, out: list[Action], deadlines: Deadlines, on_up: Callable[[], None]) -> None:
        self.state: Literal["down", "connecting", "resuming", "up"] = "connecting"
        self.has_served = False
        """Whether this upstream has answered a request of the client."""
        self.state_lost = False
        """Whether an upstream that had served the client is gone, and the model not yet told."""
        self.handshake: Message | None = None
        self.initialized: Message | None = None
        self.own = Requester(lambda message: out.append(ToUpstream(message)))
        """The guard's own requests. The client never sees their answers."""
        self._out, self._deadlines, self._on_up = out, deadlines, on_up
        self._backoff = Backoff(0.1, 5.0, deadlines.clock)
        self._settings: dict[tuple[str, str], Message] = {}

    def need(self, request: Message) -> None:
        """Start the upstream again, if it is down, for a request that waits for it."""
        if self.state == "down":
            if request.method == "initialize":  # the client starts afresh
                self.handshake, self.initialized, self.state_lost = None, None, False
                self._settings.clear()
            self.state = "connecting"
            self._out.append(Reconnect(self._backoff.remaining))

    def remember(self, accepted: Message) -> None:
        """Keep a request that the upstream has accepted, if the next upstream must be sent it too."""
        match accepted.method:
            case "initialize":
                self.handshake = accepted
            case "logging/setLevel":
                self._settings[accepted.method, ""] = accepted
            case "resources/subscribe":
                self._settings[accepted.method, str(accepted.param("uri"))] = accepted
            case "resources/unsubscribe":
                self._settings.pop(("resources/subscribe", str(accepted.param("uri"))), None)

    def connected(self) -> None:
        if self.handshake is None:
            self._come_up()
            return
        self.state = "resuming"
        self.own.ask("initialize", self.handshake.params, self._resume)
        self._deadlines.set(self._time_out, HANDSHAKE_SECONDS)

    def lost(self) -> None:
        if self.has_served:
            self.state_lost = True
            self._backoff.reset()
        else:
            self._backoff.fail()
        self.state, self.has_served = "down", False
        self.own.waiting.clear()
        self._deadlines.cancel(self._time_out)

    def _time_out(self) -> None:
        self._out.append(Disconnect("the server did not answer the handshake after its restart"))

    def _resume(self, answer: Message) -> None:
        self._deadlines.cancel(self._time_out)
        if answer.is_error:
            self._out.append(Disconnect("the server refused the handshake after its restart"))
            return
        if self.initialized is not None:
            self._out.append(ToUpstream(self.initialized))
        for (method, _), setting in self._settings.items():
            self.own.ask(method, setting.params, lambda _: None)
        self._come_up()

    def _come_up(self) -> None:
        self.state = "up"
        self._on_up()

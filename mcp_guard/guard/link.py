"""The state of the connection to the upstream, and what it takes to bring back a lost one.

    DOWN -> CONNECTING -> (RESUMING, while a handshake is replayed) -> UP -> DOWN

Only a request starts an upstream again, and each start that serves nothing doubles the pause.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import count

from mcp_guard.guard.actions import Action, Connect, Disconnect, ToUpstream, Wake
from mcp_guard.wire.message import Failure, Message, RequestId, request

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0
HANDSHAKE_SECONDS = 60.0

OnAnswer = Callable[[Message | Failure], None]


class State(Enum):
    DOWN = auto()
    CONNECTING = auto()
    RESUMING = auto()
    UP = auto()


class Link:
    def __init__(
        self, out: list[Action], clock: Callable[[], float], id_prefix: str, on_up: Callable[[], None]
    ) -> None:
        self.state = State.CONNECTING
        self.state_lost = False
        """Whether an upstream that had served the client is gone, and the model not yet told."""
        self.own_requests: dict[RequestId, OnAnswer] = {}
        self._out = out
        self._clock = clock
        self._on_up = on_up
        self._ids = (f"{id_prefix}-{number}" for number in count(1))
        self._served = False
        self._failures = 0
        self._lost_at = 0.0
        self.handshake: Message | None = None
        self._initialized: Message | None = None
        self._settings: dict[tuple[str, str], Message] = {}
        self._replay_id: str | None = None

    def ask(self, method: str, params: object, on_answer: OnAnswer) -> str:
        """Send a request of the guard's own. The client never sees its answer."""
        request_id = next(self._ids)
        self.own_requests[request_id] = on_answer
        self._out.append(ToUpstream(request(request_id, method, params)))
        return request_id

    def note_request(self, message: Message) -> None:
        """Called with each request that has to wait for the upstream."""
        if self.state is State.DOWN:
            if message.method == "initialize":  # the client starts afresh
                self.handshake, self._initialized, self.state_lost = None, None, False
                self._settings.clear()
            pause = FIRST_PAUSE_SECONDS * 2 ** min(self._failures - 2, 16) if self._failures > 1 else 0
            self.state = State.CONNECTING
            self._out.append(
                Connect(max(0.0, self._lost_at + min(pause, LONGEST_PAUSE_SECONDS) - self._clock()))
            )

    def note_initialized(self, notification: Message) -> None:
        self._initialized = notification

    def note_answer(self, asked: Message, answer: Message) -> None:
        self._served, self._failures = True, 0
        if asked.method == "tools/call" or answer.is_error:
            return
        match asked.method:
            case "initialize":
                self.handshake = asked
            case "logging/setLevel":
                self._settings[asked.method, ""] = asked
            case "resources/subscribe":
                self._settings[asked.method, str(asked.param("uri"))] = asked
            case "resources/unsubscribe":
                self._settings.pop(("resources/subscribe", str(asked.param("uri"))), None)

    def connected(self) -> None:
        if self.handshake is None:
            self._come_up()
            return
        self.state = State.RESUMING
        self._replay_id = self.ask("initialize", self.handshake.params, self._resume)
        self._out.append(Wake(HANDSHAKE_SECONDS, self._replay_id))

    def wake(self, token: str) -> None:
        if token == self._replay_id and self.state is State.RESUMING:
            self._out.append(Disconnect("the server did not answer the handshake after its restart"))

    def lost(self) -> None:
        self.state = State.DOWN
        self.state_lost = self.state_lost or self._served
        self._served = False
        self._failures += 1
        self._lost_at = self._clock()
        self.own_requests.clear()

    def _resume(self, answer: Message | Failure) -> None:
        if isinstance(answer, Failure):
            self._out.append(Disconnect(answer.reason))
        elif answer.is_error:
            self._out.append(Disconnect("the server refused the handshake after its restart"))
        else:
            if self._initialized is not None:
                self._out.append(ToUpstream(self._initialized))
            for (method, _), setting in self._settings.items():
                self.ask(method, setting.params, lambda _: None)
            self._come_up()

    def _come_up(self) -> None:
        self.state = State.UP
        self._on_up()

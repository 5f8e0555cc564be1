"""Which requests still wait. Each leaves once: answered, failed, cancelled, or handed back unrun."""

import logging
from contextlib import AbstractAsyncContextManager

import anyio
import httpx2

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES, Closed, Inbox, Wakeup
from mcp_guard.transports.http.client.errors import TransferError
from mcp_guard.transports.http.client.http_client import HttpClient
from mcp_guard.wire.message import Failure, Message, Packet, Received, RequestId, elements, requests_in

log = logging.getLogger("mcp_guard")

_LINGER_SECONDS = 1
"""How long a stream may go on after its last answer. One that ends by itself leaves a connection to reuse."""
_PACKET_OVERHEAD_BYTES = 4096


class Transfer:
    """One packet on its way to the server, and what comes back for it."""

    def __init__(self, packet: Packet) -> None:
        self.packet = packet
        self.method = packet.method if isinstance(packet, Message) else None
        self.id = packet.id if isinstance(packet, Message) and packet.is_request else None
        self.waiting = dict.fromkeys(requests_in(packet))
        self.has_requests = bool(self.waiting)
        self.scope = anyio.CancelScope()
        self.weight = len(packet.raw) + _PACKET_OVERHEAD_BYTES
        self.started = self.written = self.finished = False
        self.subscribed = False
        """Whether it is a subscription that the server has acknowledged."""
        self.unreadable: Failure | None = None
        """The last thing that came, if it was unreadable and may have been the answer."""

    def linger(self) -> None:
        """End the transfer soon, if its reply does not end by itself."""
        self.scope.deadline = anyio.current_time() + _LINGER_SECONDS


class OpenTransfers:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self.inbox = Inbox()
        self.changed = Wakeup()
        self.unwritten_bytes = 0
        self._waiting: dict[RequestId, Transfer] = {}
        self._unrun: list[RequestId] = []

    @property
    def backed_up(self) -> bool:
        return self.unwritten_bytes > HIGH_WATER_BYTES and self.inbox.closed is None

    @property
    def idle(self) -> bool:
        return not self._waiting

    def open(self, packet: Packet) -> Transfer:
        transfer = Transfer(packet)
        self._waiting.update(dict.fromkeys(transfer.waiting, transfer))
        self.unwritten_bytes += transfer.weight
        return transfer

    def post(
        self, transfer: Transfer, headers: dict[str, str], url: httpx2.URL | None = None
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        """Post a packet, as `HttpClient.request` does. Only a request is worth a sign-in."""
        return self._client.request(
            "POST",
            {"content-type": "application/json", **headers},
            transfer.packet.raw,
            url=url,
            may_sign_in=bool(transfer.waiting),
            on_written=lambda: self._mark_written(transfer),
        )

    def finish(self, transfer: Transfer) -> None:
        """Let the packets that wait behind this one go."""
        transfer.finished = True
        self._mark_written(transfer)
        self.changed.fire()

    def settle(self, request_id: RequestId | None) -> Transfer | None:
        """Stop waiting for one request. Gives its transfer, if it was waiting."""
        if request_id is None or (transfer := self._waiting.pop(request_id, None)) is None:
            return None
        del transfer.waiting[request_id]
        if not transfer.waiting:
            transfer.linger()
        self.changed.fire()
        return transfer

    def deliver(self, received: Received, transfer: Transfer | None = None) -> None:
        """Pass on what the server sent, in reply to `transfer` or on a stream of its own."""
        if transfer is not None:
            transfer.unreadable = received if isinstance(received, Failure) else None
            if isinstance(received, Failure) and received.is_batch:
                return  # which batch it was is known here, so the others need not fail with it
            if isinstance(received, Message) and received.is_response and received.id is None:
                self._answer_all(transfer, received)
                return
        for part in elements(received):
            if isinstance(part, Message) and transfer is not None:
                part.origin = transfer.id
            if not part.is_request:
                self.settle(part.id)
        self.inbox.put(received)

    def fail(self, transfer: Transfer, failure: TransferError) -> None:
        if not transfer.has_requests:
            log.warning("a notification or a response was not delivered: %s", failure.reason)
        elif failure.error is not None:
            self._answer_all(transfer, failure.error)
        else:
            for request_id in self._take(transfer):
                self.inbox.put(Failure(failure.reason, request_id, may_have_run=failure.may_have_run))

    def hand_back(self, transfer: Transfer) -> None:
        """Give up its requests as not run, so that they may be sent on the next connection."""
        self._unrun += self._take(transfer)
        self.finish(transfer)

    def close(self, reason: str) -> None:
        for transfer in {transfer for transfer in self._waiting.values() if not transfer.started}:
            self.hand_back(transfer)
        # The list is shared, so it also gets what is sent before the relay comes to read this.
        self.inbox.close(Closed(reason, unrun=self._unrun))
        self.changed.fire()

    def _mark_written(self, transfer: Transfer) -> None:
        if not transfer.written:
            transfer.written = True
            self.unwritten_bytes -= transfer.weight
            self.changed.fire()

    def _answer_all(self, transfer: Transfer, error: Message) -> None:
        """Answer each request with an error about the whole POST, which has no id or a made-up one."""
        for request_id in self._take(transfer):
            self.inbox.put(error if error.id == request_id else error.replace(id=request_id))

    def _take(self, transfer: Transfer) -> list[RequestId]:
        ids = [request_id for request_id in transfer.waiting if self._waiting.get(request_id) is transfer]
        for request_id in ids:
            self.settle(request_id)
        return ids

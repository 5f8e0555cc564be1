"""An HTTP server on loopback that does whatever a test's function does with each request."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def result_for(message, value=None):
    return {"jsonrpc": "2.0", "id": message["id"], "result": value or {}}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = json.loads(self.body) if self.body.startswith((b"{", b"[")) else {}
        self.method = self.message.get("method") if isinstance(self.message, dict) else "batch"
        seen = self.server.seen
        with self.server.changed:
            seen.append(Seen(self))
            self.server.changed.notify_all()
        with suppress(OSError):
            self.server.script(self)

    do_GET = do_DELETE = do_CONNECT = do_POST

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", kind="application/json", **headers):
        body = encode(body)
        self._head(status, {"content_type": kind, "content_length": len(body), **headers})
        self.wfile.write(body)

    def answer(self, value=None, **headers):
        self.reply(200, result_for(self.message, value), **headers)

    def stream(self, kind="text/event-stream"):
        """Open a body that ends when the script returns."""
        self._head(200, {"content_type": kind, "connection": "close"})

    def event(self, data, **fields):
        lines = "".join(f"{name}: {value}\n" for name, value in fields.items())
        self.wfile.write(b"%bdata: %b\n\n" % (lines.encode(), encode(data)))

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def wait_for_hang_up(self):
        self.close_connection = True
        with suppress(OSError):
            self.rfile.read(1)

    def as_usual(self):
        """What a plain server of the handshake era would do."""
        if self.command != "POST":
            self.reply(405)
        elif self.method == "initialize":
            info = {"name": "scripted", "version": "0"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
            self.answer(result, mcp_session_id=f"session-{self.server.methods.count('initialize')}")
        elif self.method and "id" in self.message:
            self.answer({"tools": []} if self.method == "tools/list" else {"content": []})
        else:
            self.reply(202)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()


class Seen:
    """A request as it came. The handler itself is used again for the connection's next one."""

    def __init__(self, request):
        self.verb, self.path, self.headers = request.command, request.path, request.headers
        self.body, self.method, self.peer = request.body, request.method, request.client_address


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, script, tls):
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.script, self.seen, self.changed = script, [], threading.Condition()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"

    @property
    def methods(self):
        """The JSON-RPC methods that were posted, in order."""
        return [request.method for request in self.seen if request.method]

    def wait_for(self, method, count=1):
        with self.changed:
            assert self.changed.wait_for(lambda: self.methods.count(method) >= count, 30)


@contextmanager
def http_server(script=Request.as_usual, *, tls=None, **by_name):
    """`by_name` gives scripts for a verb (GET=...) or for tools/call (call=...); `script` gets the rest."""

    def route(request):
        by_name.get("call" if request.method == "tools/call" else request.command, script)(request)

    with Server(route, tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

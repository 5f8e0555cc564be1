"""A mock of the model's API, through which a test takes the model's turns one by one."""

import itertools
import json
import queue
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_call_numbers = itertools.count(1)


class Model:
    def __init__(self, api, process, sandbox):
        self.api = api
        self.request = None
        """The client's latest request, which waits for the model's next turn."""
        self._process, self._sandbox = process, sandbox
        self._requests, self._turns = queue.Queue(), queue.Queue()

    @property
    def tools(self):
        return self.api.tools(self.request)

    def call(self, name, arguments):
        """Call a tool, and give the text of its result as it reaches the model."""
        call_id = f"call_{next(_call_numbers)}"
        self._turns.put(self.api.call(call_id, name, arguments))
        self.await_request()
        return self.api.result(self.request, call_id)

    def finish(self):
        """Take the last turn, and wait for the client to save its conversation and exit."""
        self._turns.put(self.api.say("Done."))
        assert self._process.wait() == 0, self._sandbox.output

    def await_request(self):
        while True:
            with suppress(queue.Empty):
                self.request = self._requests.get(timeout=0.2)
                return
            assert self._process.poll() is None, f"the client has exited: {self._sandbox.output}"

    def answer(self, request):
        if not self.api.tools(request):  # the client wants a title, a summary or the like
            return self.api.say("Fine.")
        self._requests.put(request)
        return self._turns.get()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count" in self.path:  # about four characters make a token
            tokens = len(json.dumps(request.get("messages") or request.get("contents"))) // 4
            return self._send("application/json", json.dumps({"input_tokens": tokens, "totalTokens": tokens}))
        events = self.server.model.answer(request)
        if ":generateContent" in self.path:
            return self._send("application/json", json.dumps(events[0]))
        frames = (
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return self._send("text/event-stream", "".join(frames))

    def _send(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def conversation(sandbox, api, *command):
    """Start a client, and give its model once the first request has come."""
    with sandbox.start(*command) as (process, listener):
        server = ThreadingHTTPServer(listener.getsockname(), _Handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.model = listener, Model(api, process, sandbox)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            server.model.await_request()
            yield server.model
        finally:
            server.shutdown()

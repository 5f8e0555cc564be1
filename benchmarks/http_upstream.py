"""The same server on Streamable HTTP, each answer as an event: `http_upstream.py FOLDER PORT`."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from upstream import answer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def do_POST(self) -> None:
        pieces = answer(sys.argv[1], self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(*((200, b"data: ", *pieces, b"\n") if pieces else (202,)))

    def do_GET(self) -> None:
        self._reply(405)

    def _reply(self, status: int, *pieces: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.end_headers()
        self.wfile.writelines(pieces)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()

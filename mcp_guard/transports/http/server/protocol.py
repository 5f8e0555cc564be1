"""uvicorn's fast HTTP parser, without two of its habits.

It gathers a path, headers and trailers without limit, before any token is checked. And it drops
the body of a request that offers an upgrade, as Java's client and `curl --http2` do.
"""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_KIB = 256


class HttpProtocol(HttpToolsProtocol):
    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        try:
            self._feed(data)
        except (HttpParserError, HttpParserUpgrade):
            self.send_400_response("mcp-guard: the request is not valid HTTP/1.1")
            return
        if self._header_bytes > _MOST_HEADER_KIB << 10:
            self.send_400_response(f"mcp-guard: the request's headers are over {_MOST_HEADER_KIB} KiB")

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _feed(self, data: bytes) -> None:
        """An upgrade is declined by reading the request again without the offer."""
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            start = b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)
            headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
            self.parser = HttpRequestParser(self)
            self.parser.feed_data(b"\r\n".join([start, *headers, b"", data[upgrade.args[0] :]]))

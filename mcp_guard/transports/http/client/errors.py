"""What can go wrong over HTTP, as clauses that name the cause.

A clause may show a URL's origin. The rest of a URL, a header and a body can all hold secrets, and so
can the text of a library's exception.
"""

import os
import socket
import ssl
from collections.abc import Container, Iterator
from http import HTTPStatus

import httpx2

from mcp_guard.wire.message import Message, RequestId
from mcp_guard.wire.parse import parse

BROKEN = (httpx2.RequestError, httpx2.InvalidURL, UnicodeError, ssl.SSLError)
"""What httpx2 raises when a request or its reply does not get through."""

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)
_TURNED_AWAY = frozenset({301, 307, 308, 400, 401, 403, 404, 405, 406, 407, 410, 413, 414, 415, 429, 431})
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_ADVICE = {
    401: "it needs valid credentials",
    403: "it does not allow this with the credentials given",
    404: "check the URL's path",
    405: "check the URL's path and the transport",
    407: "check the credentials in the proxy variables",
}


class TransferError(Exception):
    """One HTTP request came to nothing."""

    def __init__(self, reason: str, *, may_have_run: bool = True, status: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.may_have_run = may_have_run
        self.status = status
        self.error: Message | None = None
        """The server's own JSON-RPC error, where that says it better."""


class SessionExpired(Exception):
    """The server turned a packet away because it no longer knows the session."""


def origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def media_type(response: httpx2.Response) -> str:
    content_type: str = response.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower()


def wrong_response(response: httpx2.Response) -> TransferError:
    """Describe a response with the wrong status, or a web page."""
    status, server = response.status_code, origin(response.url)
    if response.is_success:
        what = "an HTML page" if media_type(response) == "text/html" else "the wrong type of content"
        return TransferError(f"{server} answered with {what}, not MCP: check the URL", status=status)
    reason = f"{server} answered HTTP {status} {_PHRASES.get(status, '')}".rstrip()
    wait = response.headers.get("retry-after", "")
    if response.next_request is not None:
        target = origin(response.next_request.url)
        reason += f": a redirect to {target} that is not safe to follow, so give the final URL"
    elif wait.isascii() and wait.isdigit() and len(wait) < 10:
        reason += f": try again in {wait} s"
    elif status in _ADVICE:
        reason += f": {_ADVICE[status]}"
    return TransferError(reason, may_have_run=status not in _TURNED_AWAY, status=status)


def refusal(response: httpx2.Response, body: bytes, waiting: Container[RequestId]) -> TransferError:
    """As `wrong_response`, with the body's JSON-RPC error, unless the status says more than that does."""
    failure, error = wrong_response(response), parse(body)
    if isinstance(error, Message) and error.is_response and error.is_error:
        is_protocol_error = response.is_client_error and response.status_code not in (401, 403, 429)
        if is_protocol_error or error.id in waiting:
            failure.error = error
    return failure


def broken(error: Exception, url: httpx2.URL) -> TransferError:
    """Describe an exception that is one of BROKEN."""
    if isinstance(error, _NEVER_SENT):
        return TransferError(f"could not reach {origin(url)}: {_cause(error)}", may_have_run=False)
    if isinstance(error, httpx2.DecodingError):
        return TransferError(f"the reply from {origin(url)} could not be decompressed")
    return TransferError(f"the connection to {origin(url)} broke before the answer came")


def _cause(error: Exception) -> str:
    if isinstance(error, httpx2.ConnectTimeout):
        return "connecting timed out"
    if isinstance(error, httpx2.LocalProtocolError):
        return "a header holds characters that HTTP does not allow"
    if isinstance(error, httpx2.ProxyError):
        status = str(error)[:3]
        return f"the proxy answered HTTP {status}" if status.isdigit() else "the proxy refused"
    for cause in _chain(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = str(cause.verify_message).rstrip(".")
            return f"its certificate is not trusted ({why}); for a private CA, set SSL_CERT_FILE"
        if isinstance(cause, ssl.SSLError) and cause.errno == ssl.SSL_ERROR_SSL:
            return f"the TLS handshake failed ({cause.reason})"
        if isinstance(cause, socket.gaierror):
            return "the host name was not found"
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        if isinstance(cause, OSError) and getattr(cause, "winerror", None):  # its errno says little
            return str(cause.strerror).strip().rstrip(".").lower()
        if isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError) and cause.errno:
            return os.strerror(cause.errno).lower()
    return "the connection was closed at once"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__

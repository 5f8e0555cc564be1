"""Lean clients. The clock runs from the first byte written to the last byte read; all else is outside it."""

import itertools
import os
import re
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import orjson

from benchmarks.timing import Failed

REVISION = "2025-11-25"

Json = dict[str, Any]
Arrival = tuple[float, bytes]
"""When the last of some bytes was read, and the bytes."""


class Reader:
    """Reads into one buffer that is used again, and notes the time of each read."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = bytearray(1 << 16)
        self._start = self._end = 0
        self._arrived = 0.0

    def until(self, delimiter: bytes) -> Arrival:
        searched = self._start
        while (found := self._buffer.find(delimiter, searched, self._end)) < 0:
            searched = max(self._start, self._end - len(delimiter) + 1)
            self._fill()
        return self.exactly(found + len(delimiter) - self._start)

    def exactly(self, count: int) -> Arrival:
        while self._end - self._start < count:
            self._fill()
        data = bytes(memoryview(self._buffer)[self._start : self._start + count])
        self._start += count
        if self._start == self._end:
            self._start = self._end = 0
        return self._arrived, data

    def _fill(self) -> None:
        if self._end == len(self._buffer):
            self._buffer += bytes(self._end)
        count = os.readv(self._descriptor, [memoryview(self._buffer)[self._end :]])
        self._arrived = time.perf_counter()
        if not count:
            raise Failed("exits", "the connection closed")
        self._end += count


class Client(ABC):
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        """What stands before the upstream's tool names."""
        self._ids = itertools.count(1)

    @abstractmethod
    def _write(self, line: bytes) -> float:
        """Send one message, and return when its first byte left."""

    @abstractmethod
    def _read(self) -> Arrival: ...

    def _finish(self) -> None:  # noqa: B027 - only Streamable HTTP has anything left to read
        """Called once a message has been dealt with."""

    def send(self, method: str, params: Json) -> tuple[int, float]:
        """The request's id, and when it left."""
        request_id = next(self._ids)
        return request_id, self._write(_line(id=request_id, method=method, params=params))

    def receive(self) -> tuple[int, float, Json]:
        """The next answer's id, when it arrived, and its result."""
        while True:
            arrived, data = self._read()
            message = orjson.loads(data)
            if "method" not in message:
                self._finish()
                if "result" not in message:
                    raise Failed("wrong", f"{message!s:.300}")
                return message["id"], arrived, message["result"]

    def request(self, method: str, params: Json) -> tuple[float, Json]:
        """The round trip in milliseconds, and the result."""
        request_id, left = self.send(method, params)
        answer_id, arrived, result = self.receive()
        if answer_id != request_id:
            raise Failed("wrong", "an answer to another request")
        return (arrived - left) * 1000, result

    def call(self, tool: str, arguments: Json) -> tuple[float, Json]:
        return self.request("tools/call", {"name": self.prefix + tool, "arguments": arguments})

    def initialize(self) -> None:
        client = {"name": "benchmarks", "version": "1"}
        self.request("initialize", {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client})
        self._write(_line(method="notifications/initialized"))
        self._finish()

    def list_tools(self) -> tuple[float, list[str]]:
        """The milliseconds for all pages, and the names."""
        total, names, params = 0.0, [], {}
        while True:
            milliseconds, page = self.request("tools/list", params)
            total += milliseconds
            names += [tool["name"] for tool in page["tools"]]
            if page.get("nextCursor") is None:
                return total, names
            params = {"cursor": page["nextCursor"]}


def _line(**fields: object) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0", **fields}, option=orjson.OPT_APPEND_NEWLINE)


class StdioClient(Client):
    def __init__(self, process: subprocess.Popen[bytes], prefix: str = "") -> None:
        super().__init__(prefix)
        self.process = process
        self._reader = Reader(process.stdout.fileno())

    def _write(self, line: bytes) -> float:
        left = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        return left

    def _read(self) -> Arrival:
        return self._reader.until(b"\n")


class Connection:
    """Just enough HTTP/1.1, on one connection that is kept open."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = Reader(self._socket.fileno())
        self.headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

    def close(self) -> None:
        self._socket.close()

    def send(self, method: str, path: str, body: bytes = b"") -> float:
        headers = {"Host": f"127.0.0.1:{self._port}", "Content-Length": len(body), **self.headers}
        lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        request = "\r\n".join([*lines, "", ""]).encode() + body
        left = time.perf_counter()
        self._socket.sendall(request)
        return left

    def messages(self) -> Iterator[Arrival]:
        """The body of the next response, or the data of each of its events."""
        status, *lines = self._reader.until(b"\r\n\r\n")[1].decode().strip().split("\r\n")
        if not status.startswith("HTTP/1.1 2"):
            raise Failed("wrong", status)
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if "mcp-session-id" in headers:
            self.headers |= {"Mcp-Session-Id": headers["mcp-session-id"], "MCP-Protocol-Version": REVISION}
        length = headers.get("content-length")
        pieces = self._chunks() if length is None else [self._reader.exactly(int(length))]
        if "event-stream" in headers.get("content-type", ""):
            yield from _events(pieces)
        elif pieces := list(pieces):
            yield pieces[-1][0], b"".join(data for _, data in pieces)

    def _chunks(self) -> Iterator[Arrival]:
        while size := int(self._reader.until(b"\r\n")[1], 16):
            yield self._reader.exactly(size)
            self._reader.exactly(2)
        self._reader.exactly(2)


def _events(pieces: Iterator[Arrival] | list[Arrival]) -> Iterator[Arrival]:
    held: list[bytes] = []
    for arrived, piece in pieces:
        held.append(piece)
        if b"".join(part[-4:] for part in held[-4:]).endswith((b"\n\n", b"\r\n\r\n")):
            for data in re.findall(rb"^data: ?(\S.*)", b"".join(held), re.MULTILINE):
                yield arrived, data.rstrip()
            held.clear()


class HttpClient(Client):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._response: Iterator[Arrival] = iter(())

    def _write(self, line: bytes) -> float:
        self._response = self._connection.messages()
        return self._connection.send("POST", "/mcp", line)

    def _read(self) -> Arrival:
        return _next(self._response)

    def _finish(self) -> None:
        list(self._response)


class SseClient(Client):
    def __init__(self, stream: Connection, posts: Connection) -> None:
        super().__init__()
        stream.send("GET", "/sse")
        self._events = stream.messages()
        self._path = _next(self._events)[1].decode()
        self._posts = posts

    def _write(self, line: bytes) -> float:
        left = self._posts.send("POST", self._path, line)
        list(self._posts.messages())
        return left

    def _read(self) -> Arrival:
        return _next(self._events)


def _next(messages: Iterator[Arrival]) -> Arrival:
    arrival = next(messages, None)
    if arrival is None:
        raise Failed("exits", "the response ended with no answer")
    return arrival

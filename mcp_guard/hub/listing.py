"""One list of one server, read through all its pages.

The last good reading is kept. It stands in while the server is dead or slow, so its tools stay
callable, and a call is what starts it again.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.hub.link import Link, reason_of
from mcp_guard.hub.waits import Backoff, Clock, Wait
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members, Raw
from mcp_guard.wire.message import METHOD_NOT_FOUND, Message, RequestId

_log = logging.getLogger("mcp_guard")

MAX_PAGES = 1000
MAX_LIST_BYTES = 32 << 20

FRESH_SECONDS = 5.0
"""A late list is not read again for the request that its own announcement causes."""

LOST_SECONDS = 60.0
"""A page that is this late is given up when the list is next wanted."""


@dataclass(frozen=True, eq=False)
class Kind:
    method: str
    member: str
    """Where the result holds the entries."""
    key: str
    """The field that tells entries apart."""
    capability: str
    changed: str | None
    """The notification that announces a change."""


TOOLS = Kind("tools/list", "tools", "name", "tools", "notifications/tools/list_changed")
PROMPTS = Kind("prompts/list", "prompts", "name", "prompts", "notifications/prompts/list_changed")
RESOURCES = Kind("resources/list", "resources", "uri", "resources", "notifications/resources/list_changed")
TEMPLATES = Kind(
    "resources/templates/list", "resourceTemplates", "uriTemplate", "resources", RESOURCES.changed
)
TASKS = Kind("tasks/list", "tasks", "taskId", "tasks.list", None)
KINDS = (TOOLS, PROMPTS, RESOURCES, TEMPLATES, TASKS)


@dataclass
class _Reading:
    waits: "list[Wait[Listing]]"
    entries: dict[str, Members] = field(default_factory=dict)
    cursors: set[bytes] = field(default_factory=set)
    size: int = 0
    sent_id: RequestId | None = None
    lost_at: float = math.inf
    is_late: bool = False
    """Whether the client was answered without it."""


class Listing:
    def __init__(self, link: Link, kind: Kind, clock: Clock, on_change: Callable[[Kind, bool], None]) -> None:
        """`on_change` is also told whether the client must hear of the change."""
        self.link = link
        self.kind = kind
        self.entries: dict[str, Members] = {}
        """By the server's own key."""
        self.is_current = False
        """Whether it was read since the server last announced a change."""
        self._clock = clock
        self._on_change = on_change
        self._reading: _Reading | None = None
        self._queued: list[Wait[Listing]] = []
        self._changed_meanwhile = False
        self._fresh_until = 0.0
        self._is_missing = False
        self._backoff = Backoff(clock)

    def refresh(self, wait: "Wait[Listing]") -> None:
        """Read it, and report to `wait`: at once if the server is not worth waiting for."""
        if self._reading and self._clock() > self._reading.lost_at:
            self.link.cancel(self._reading.sent_id)
            self._reading = None
        if self.link.is_tardy or (self._reading and self._reading.is_late):
            self._read_in_background()
            wait.report(self, answered=False)
        elif self._reading:
            self._queued.append(wait)  # what is under way may be older than this request
        elif self.is_current and self._clock() < self._fresh_until:
            wait.report(self, answered=True)
        else:
            self._begin(_Reading([wait]))

    def give_up(self) -> None:
        """Stop waiting for it. The client hears when it does arrive."""
        if self._reading is None:
            return
        self._reading.is_late = True
        if self.link.is_open:
            _log.warning("the server %r is slow to answer %s", self.link.name, self.kind.method)
        else:
            self.link.is_tardy = True

    def invalidate(self) -> None:
        self.is_current, self._changed_meanwhile = False, True

    def retry(self, *, at_once: bool = False) -> None:
        """Read it again if the client wanted it and has nothing of it."""
        if self._is_missing and self.link.is_open and (at_once or self._backoff.is_over):
            self._read_in_background()

    def _read_in_background(self) -> None:
        if self._reading is None:
            self._begin(_Reading([], is_late=True))
        else:
            self._reading.is_late = True

    def _begin(self, reading: _Reading) -> None:
        self._reading, self._changed_meanwhile = reading, False
        if self.link.is_open or self.link.failure is not None:
            self._ask_first_page()
        else:
            self.link.hold(self, self._ask_first_page)

    def _ask_first_page(self) -> None:
        if not self.link.is_open:
            self._end(None)
        elif self.kind is TOOLS or self.link.offers(self.kind.capability):  # some forget to declare tools
            self._ask({})
        else:
            self._end({})

    def _ask(self, params: Members) -> None:
        reading = self._reading
        assert reading is not None
        reading.lost_at = self._clock() + LOST_SECONDS
        reading.sent_id = self.link.ask(self.kind.method, params, lambda page: self._take(reading, page))

    def _take(self, reading: _Reading, page: Message) -> None:
        if page.is_error:
            self._fail(reading, page)
            return
        reading.size += len(page.raw)
        for entry in objects_in(page.result.get(self.kind.member)):
            if isinstance(key := codec.get(entry, self.kind.key), str):
                reading.entries.setdefault(key, entry)
        cursor = page.result.get("nextCursor")
        if cursor is None or bytes(cursor) == b"null":
            self._end(reading.entries)
        elif bytes(cursor) in reading.cursors:
            self._cut_short(reading, "it gave the same cursor twice")
        elif len(reading.cursors) + 1 >= MAX_PAGES or reading.size > MAX_LIST_BYTES:
            self._cut_short(reading, f"it is longer than {MAX_PAGES} pages or {MAX_LIST_BYTES >> 20} MiB")
        else:
            reading.cursors.add(bytes(cursor))
            self._ask({"cursor": cursor})

    def _fail(self, reading: _Reading, error: Message) -> None:
        if codec.get(error.error, "code") == METHOD_NOT_FOUND:
            self._end({})
            return
        _log.warning("%s failed on the server %r: %r", self.kind.method, self.link.name, reason_of(error))
        self._end({**self.entries, **reading.entries} or None)

    def _cut_short(self, reading: _Reading, why: str) -> None:
        _log.warning("%s of the server %r was not read to its end: %s", self.kind.method, self.link.name, why)
        self._end(reading.entries)

    def _end(self, entries: dict[str, Members] | None) -> None:
        """With None if there is nothing to show for it."""
        reading, self._reading = self._reading, None
        assert reading is not None
        self._is_missing = entries is None
        if entries is None:
            self._backoff.begin()
        else:
            self.is_current = not self._changed_meanwhile
            if list(entries.items()) != list(self.entries.items()) or (
                reading.is_late and not self.is_current
            ):
                self.entries = entries
                self._fresh_until = self._clock() + FRESH_SECONDS if reading.is_late else 0.0
                self._on_change(self.kind, reading.is_late)
        queued, self._queued = self._queued, []
        if queued and not reading.is_late:
            self._begin(_Reading(queued))
        else:
            reading.waits += queued
        for wait in reading.waits:
            wait.report(self, answered=entries is not None)


def objects_in(array: Raw | None) -> list[Members]:
    """Whatever else stands there is skipped."""
    if array is None or codec.kind(array) != codec.ARRAY:
        return []
    return [codec.members(item) for item in codec.items(array) if codec.kind(item) == codec.OBJECT]

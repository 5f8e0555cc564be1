"""The lists of all servers as one, in the order of the config.

A list comes whole unless it is very large, as many clients read only the first page.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from mcp_guard.guard.actions import ToClient
from mcp_guard.hub import names
from mcp_guard.hub.actions import Action
from mcp_guard.hub.exchanges import Exchange, quoted
from mcp_guard.hub.link import Link
from mcp_guard.hub.listing import KINDS, PROMPTS, RESOURCES, TASKS, TEMPLATES, TOOLS, Kind, Listing
from mcp_guard.hub.uris import Uris
from mcp_guard.hub.waits import Wait, Waits
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members, Raw
from mcp_guard.wire.message import INVALID_PARAMS, notification

PAGE_BYTES = 4 << 20
"""The TypeScript client hangs up on a message over 10 MiB."""


@dataclass
class _Merged:
    entries: list[Raw] = field(default_factory=list)
    own_keys: dict[str, str] = field(default_factory=dict)
    """By the key that the client sees."""


class Catalog:
    def __init__(
        self,
        links: Sequence[Link],
        uris: Uris,
        retrieval_tool: dict[str, object] | None,
        waits: Waits,
        actions: list[Action],
    ) -> None:
        self._uris = uris
        self._retrieval_tool = retrieval_tool
        self._waits = waits
        self._actions = actions
        self._listings = [Listing(link, kind, waits.clock, self._changed) for link in links for kind in KINDS]
        self._merged: dict[Kind, _Merged] = {}

    def serve(self, kind: Kind, exchange: Exchange) -> None:
        cursor = exchange.request.param("cursor")
        if cursor is None or cursor == "":  # never one of ours, and some clients send it for "none"
            self._gather(self._select([kind]), exchange, lambda: self._send_page(kind, exchange, 0))
        elif isinstance(cursor, str) and cursor.isdecimal() and len(cursor) < 10:
            self._send_page(kind, exchange, int(cursor))
        else:
            exchange.fail(INVALID_PARAMS, f"The cursor {quoted(cursor)} is not one that this server gave.")

    def own_name(self, kind: Kind, shown: str) -> str | None:
        return self._merge(kind).own_keys.get(shown)

    def learn_names(self, kind: Kind, link: Link, exchange: Exchange, then: Callable[[], None]) -> None:
        self._gather(self._select([kind], link), exchange, then)

    def learn_uris(self, exchange: Exchange, then: Callable[[], None]) -> None:
        """Make sure that `Uris` knows all that the servers list."""

        def merged() -> None:
            self._merge(RESOURCES)
            self._merge(TEMPLATES)
            then()

        unread = [listing for listing in self._select([RESOURCES, TEMPLATES]) if not listing.is_current]
        self._gather(unread, exchange, merged)

    def invalidate(self, link: Link, changed: str) -> None:
        for listing in self._select([kind for kind in KINDS if kind.changed == changed], link):
            listing.invalidate()

    def retry(self) -> None:
        for listing in self._listings:
            listing.retry()

    def welcome(self, link: Link) -> None:
        for listing in self._select(KINDS, link):
            listing.retry(at_once=True)

    def _select(self, kinds: Collection[Kind], link: Link | None = None) -> list[Listing]:
        return [
            listing for listing in self._listings if listing.kind in kinds and link in (None, listing.link)
        ]

    def _gather(self, listings: list[Listing], exchange: Exchange, then: Callable[[], None]) -> None:
        def ended() -> None:
            for listing in wait.missing:
                listing.give_up()
            exchange.attempt(then)

        wait: Wait[Listing] = Wait(self._waits, listings, ended)
        for listing in listings:
            listing.refresh(wait)
        wait.start()

    def _changed(self, kind: Kind, announce: bool) -> None:
        self._merged.pop(kind, None)
        if announce and kind.changed:
            self._actions.append(ToClient(notification(kind.changed)))

    def _send_page(self, kind: Kind, exchange: Exchange, start: int) -> None:
        entries = self._merge(kind).entries
        end, size = start, 0
        while end < len(entries) and (end == start or size + len(entries[end]) <= PAGE_BYTES):
            size += len(entries[end])
            end += 1
        page = {kind.member: entries[start:end]}
        exchange.succeed({**page, "nextCursor": str(end)} if end < len(entries) else page)

    def _merge(self, kind: Kind) -> _Merged:
        if kind not in self._merged:
            merged = _Merged()
            if kind is TOOLS and self._retrieval_tool:
                merged.entries.append(codec.raw(self._retrieval_tool))
            for link, own, entry in self._entries(kind):
                shown = self._shown_key(kind, link, own, merged.own_keys)
                merged.own_keys[shown] = own
                merged.entries.append(codec.raw({**_acceptable(kind, entry), kind.key: shown}))
            self._merged[kind] = merged
        return self._merged[kind]

    def _entries(self, kind: Kind) -> Iterator[tuple[Link, str, Members]]:
        left_out = self._retrieval_tool["name"] if kind is TOOLS and self._retrieval_tool else None
        for listing in self._select([kind]):
            for own, entry in listing.entries.items():
                if own != left_out:  # every Guard lists it
                    yield listing.link, own, entry

    def _shown_key(self, kind: Kind, link: Link, own: str, taken: Collection[str]) -> str:
        if kind in (TOOLS, PROMPTS):
            return names.shown_name(link.prefix, own, taken)
        if kind is TASKS:
            return names.join(link.prefix, own)
        return (self._uris.show_listed if kind is RESOURCES else self._uris.show_template)(link, own)


_NULL = Raw(b"null")


def _acceptable(kind: Kind, entry: Members) -> Members:
    """A strict client refuses a whole list for one bad entry, so one server could hide all the others."""
    if kind is TASKS:  # where null means something
        return entry
    entry = {key: value for key, value in entry.items() if value != _NULL}
    entry.setdefault("name", entry[kind.key])
    if kind is TOOLS and "type" not in (schema := codec.get_members(entry, "inputSchema")):
        entry["inputSchema"] = codec.raw({"type": "object", **schema})
    return entry
